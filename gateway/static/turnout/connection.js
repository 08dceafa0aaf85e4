// As the connection form is filled in, shows only the fields that its provider uses, what the empty ones stand for,
// and the URL that will be called.
"use strict";

(() => {
  const form = document.getElementById("connection_form");
  const url = document.currentScript.dataset.defaults;
  const fields = form.elements;
  const watched = ["provider", "protocol", "base_url", "region", "project"];
  let latest = 0;
  let fieldsByWay = {};
  let provider = fields.sign_in?.dataset.stored || form.querySelector(".errorlist") ? fields.provider?.value : "";

  function show(name, isShown) {
    if (!fields[name]) return;
    fields[name].closest(".form-row").style.display = isShown ? "" : "none";
    if (name !== "sign_in" && name !== "auth") fields[name].disabled = !isShown;
  }

  function showChosenWay() {
    for (const [way, names] of Object.entries(fieldsByWay)) {
      for (const name of names) show(name, way === fields.sign_in.value);
    }
  }

  function offerWays(ways) {
    const select = fields.sign_in;
    if (provider !== fields.provider.value) select.value = ways[0];
    provider = fields.provider.value;
    // The one that is chosen may have come from a config file, which allows more than the form offers.
    const offered = new Set([...ways, select.value]);
    for (const option of select.options) option.hidden = !offered.has(option.value);
    show("sign_in", offered.size > 1);
    showChosenWay();
  }

  async function refresh() {
    if (!fields.provider?.value) return;
    const turn = ++latest;
    const body = new URLSearchParams([...watched, "csrfmiddlewaretoken"].map((name) => [name, fields[name].value]));
    const response = await fetch(url, { method: "POST", body }).catch(() => null);
    if (!response?.ok || response.redirected) return;
    const defaults = await response.json();
    if (turn !== latest) return;
    document.getElementById("url-called").textContent = defaults.url;
    for (const name of ["region", "project"]) show(name, defaults.location.includes(name));
    fieldsByWay = defaults.fieldsByWay;
    offerWays(defaults.ways);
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
  fields.sign_in?.addEventListener("input", showChosenWay);
  // Until a provider is picked, only the API key is asked for.
  if (fields.provider && !fields.provider.value) {
    const rows = [...form.querySelector("fieldset").querySelectorAll("input, select, textarea")].map(({ name }) => name);
    for (const name of rows.slice(rows.indexOf("region"), rows.indexOf("name"))) show(name, name === "api_key");
  }
  refresh();
})();
