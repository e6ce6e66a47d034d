model:
  name: openai/scripted
  price: {input: 1, output: 10}
  images: true
default_agent: clerk
network:
  allow: [127.0.0.1]
apis:
  desk:
    openapi: desk.yaml
    base_url: ${OUTSIDE_URL}/api
    auth:
      type: authorization_code
      client_id: desk
      authorization_url: ${OUTSIDE_URL}/authorize
      token_url: ${OUTSIDE_URL}/token
schedules:
  digest: {cron: 30 9 * * mon, agent: clerk, input: Say hello.}
