lanes: [{name: main}, {name: held, paused: true}]
scaling: {provider: none}
