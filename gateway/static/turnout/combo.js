// Reorders a combo's targets, and keeps their health current.
"use strict";

(() => {
  const url = document.currentScript.dataset.health;
  const field = (row, name) => row.querySelector(`input[name$="-${name}"]`);
  const rows = () =>
    [...document.querySelectorAll("#targets-data tbody.form-group:not(.empty-form)")].filter(
      (row) => field(row, "target") && !field(row, "DELETE")?.checked,
    );

  async function showHealth() {
    if (document.hidden) return;
    const query = new URLSearchParams(rows().map((row) => ["target", field(row, "target").value.trim()]));
    const response = await fetch(`${url}?${query}`).catch(() => null);
    if (!response?.ok || response.redirected) return;
    const badges = new Map(Object.entries(await response.json()));
    for (const row of rows()) {
      row.querySelector(".field-state .readonly").innerHTML = badges.get(field(row, "target").value.trim()) ?? "-";
    }
  }

  // Rows stay where they are and trade values, so the order needs no field of its own, even for rows not yet saved.
  document.addEventListener("click", (event) => {
    const step = event.target.dataset.move;
    const row = event.target.closest("tbody");
    const other = step && rows().includes(row) && rows()[rows().indexOf(row) + Number(step)];
    if (!other) return;
    for (const name of ["target", "weight"]) {
      [field(row, name).value, field(other, name).value] = [field(other, name).value, field(row, name).value];
    }
    field(row, "target").dispatchEvent(new Event("input", { bubbles: true }));
    other.querySelector(`[data-move="${step}"]`).focus();
    showHealth();
  });
  document.addEventListener("change", (event) => event.target.name?.endsWith("-target") && showHealth());
  setInterval(showHealth, 3000);
  document.getElementById("explain")?.requestSubmit();
})();
