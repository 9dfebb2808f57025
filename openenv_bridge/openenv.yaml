spec_version: 1
name: mafia
version: 0.1.0
type: space
runtime: fastapi
app: openenv_bridge.server:create_mafia_app # a factory. `mafia-env-server` runs it.
port: 8000
validation:
  reward:
    range: [-1.0, 1.0]
    floor_margin: 0.1
  resources:
    cpu: 1.0
    memory_mb: 1024
    disk_mb: 1024
    episode_timeout_s: 900.0
  capabilities:
    verifier:
      kind: reward_channel
  types:
    tags: [game, multi-agent, social-deduction]
