EVERYTHING = """
connections:
  - name: box
    provider: custom
    protocol: messages
    base_url: http://127.0.0.1:8080/v1
    auth: bearer
    api_key: planted-credential
    headers: {x-team: planted-header}
    enabled: false
    quirks: {late_system: as_user, set_fields: {top_k: 4, store: false, user: "4"}}
    models:
      smol: {context_window: 8192, max_output_tokens: 2048, input_price: 1, output_price: 2,
             cache_read_price: 0.1, cache_write_price: 1.25, quirks: {always_stream: true}}
combos:
  - {name: outer, targets: [inner]}
  - {name: inner, strategy: weighted, targets: [openai/gpt-5, {target: box/smol, weight: 3}], max_attempts: 4,
     retries: 0, patience: 1, max_wait: 2, first_token_timeout: 3, idle_timeout: 4, timeout: 5, delivery: whole,
     sticky: false, reask_template: "Again: {error_message}\\n", attempt_overrides: [{temperature: 0.3}],
     retry_empty: true}
keys:
  - {name: ci, secret: planted-secret, models: [outer], requests_per_minute: 60, tokens_per_minute: 1000,
     budget_usd: 5, budget_period: day, expires_at: 2028-01-01, revoked: true}
probes:
  - {name: nightly, targets: [llamacpp/smol], cron: "0 3 * * *", enabled: false}
"""
