// Shows what the connection form's empty fields stand for, and the URL that will be called, as it is filled in.
"use strict";

(() => {
  const form = document.getElementById("connection_form");
  const url = document.currentScript.dataset.defaults;
  const fields = form.elements;
  const watched = ["provider", "protocol", "base_url"];
  let latest = 0;

  async function refresh() {
    if (!fields.provider?.value) return;
    const turn = ++latest;
    const body = new URLSearchParams([...watched, "csrfmiddlewaretoken"].map((name) => [name, fields[name].value]));
    const response = await fetch(url, { method: "POST", body }).catch(() => null);
    if (!response?.ok || response.redirected) return;
    const defaults = await response.json();
    if (turn !== latest) return;
    document.getElementById("url-called").textContent = defaults.url;
    for (const option of fields.protocol.options) {
      option.hidden = Boolean(option.value) && !defaults.protocols.includes(option.value);
    }
    for (const [name, text] of Object.entries(defaults.placeholders)) {
      const field = fields[name];
      if (field.options) field.options[0].text = text;
      else if (!field.placeholder.startsWith("Stored")) field.placeholder = text;
    }
  }

  form.addEventListener("input", (event) => watched.includes(event.target.name) && refresh());
  refresh();
})();
