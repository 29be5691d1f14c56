tokens:
  - {name: ops, role: admin, sha256: d2eadfb6e52d65b4bbf254e5046c0c495328b4d208f8b1591c229e62c5c6362f}
  - {name: ci, role: [read, submit], lanes: [main], rate: 60, token: example-submit-token}
