// Sends the playground's form, and shows the stream as it comes.
"use strict";

(() => {
  const ids = ["playground", "reasoning", "answer", "report"];
  const [form, reasoning, answer, report] = ids.map((id) => document.getElementById(id));
  const { send, stop } = form.elements;
  let running;

  async function* events(response) {
    const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
    let rest = "";
    for (let read = await reader.read(); !read.done; read = await reader.read()) {
      const lines = (rest + read.value).split("\n");
      rest = lines.pop();
      yield* lines.map((line) => JSON.parse(line));
    }
  }

  async function show(response) {
    for await (const event of events(response)) {
      if (event.report) return (report.innerHTML = event.report);
      reasoning.append(event.reasoning);
      answer.append(event.text);
    }
    throw new Error("The connection to Turnout broke off.");
  }

  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    if (send.disabled) return;
    running = new AbortController();
    reasoning.textContent = answer.textContent = "";
    report.textContent = "Waiting…";
    [send.disabled, stop.hidden] = [true, false];
    try {
      await show(await post(form.action, form, running.signal));
    } catch (error) {
      report.textContent = running.signal.aborted ? "Stopped." : error.message;
    }
    [send.disabled, stop.hidden] = [false, true];
  });
  stop.addEventListener("click", () => running.abort());
  form.addEventListener("keydown", (event) => {
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) form.requestSubmit();
  });
})();
