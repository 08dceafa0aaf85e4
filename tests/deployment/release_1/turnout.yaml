connections:
  - name: work
    provider: custom
    protocol: chat
    base_url: ${UPSTREAM_URL}/v1
    api_key: made-up-work-credential
    headers: {x-team: made-up-header-secret}
    quirks: {drop_fields: [seed]}
    models:
      m: {input_price: 0, output_price: 10000, context_window: 32000}
  - {name: box, provider: llamacpp, base_url: "${UPSTREAM_URL}/v1"}
  - {name: unpaid, provider: anthropic, base_url: "${UPSTREAM_URL}", api_key: made-up-unpaid-credential}
  - {name: stateful, provider: custom, protocol: responses, base_url: "${UPSTREAM_URL}/v1"}
combos:
  - {name: smart, targets: [work/busy, work/m], retries: 0, reask_template: "Again: {error_message}"}
  - {name: spread, strategy: weighted, targets: [{target: smart, weight: 3}, box/m]}
keys:
  - {name: app, secret: tk-made-up-app-0123456789abcdef, requests_per_minute: 100}
  - {name: spent, secret: tk-made-up-spent-0123456789abcdef, models: [work/m], budget_usd: 1, budget_period: total}
probes:
  - {name: weekly, cron: "0 3 * * 1", targets: [box/m]}
