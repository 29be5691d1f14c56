http://127.0.0.1: {user: perflane, api_token: example-api-token, secret: example-signing-secret}
