// How a pane's buttons and forms reach Python, and the sign that an answer is on its way.
window.studio ??= {};
(() => {
  let typing = null;
  document.addEventListener("input", ({ target }) => (typing = target.matches(".pane input:not([type])") ? { box: target, text: target.value } : null));
  document.addEventListener("change", () => (typing = null));

  studio.attach = (element, trigger, watch) => {
    element.send = (data) => trigger("click", { query: location.search, fields: "", ...data });
    element.addEventListener("submit", (event) => event.preventDefault());
    element.addEventListener("click", (event) => {
      const button = event.target.closest("[data-act]");
      if (!button || (button.dataset.confirm && !confirm(button.dataset.confirm))) return;
      const query = button.closest("[data-query]")?.dataset.query ?? location.search;
      element.send({ ...button.dataset, query, fields: `${new URLSearchParams(button.form ? new FormData(button.form) : "")}` });
    });
    // Gradio changes a pane in place, which leaves in its fields what was typed or ticked.
    watch("value", () => {
      for (const form of element.querySelectorAll("form")) form.reset();
      if (typing?.box === document.activeElement) typing.box.value = typing.text;
      element.dispatchEvent(new Event("drawn", { bubbles: true }));
    });
  };

  const PATIENCE_MS = 300;
  const send = window.fetch;
  let slow = 0;
  const mark = (step) => document.documentElement.classList.toggle("busy", (slow += step) > 0);
  window.fetch = async (...request) => {
    let late = false;
    const timer = setTimeout(() => ((late = true), mark(1)), PATIENCE_MS);
    try {
      return await send(...request);
    } finally {
      clearTimeout(timer);
      if (late) mark(-1);
      if (request[1]?.method === "POST") dispatchEvent(new Event("answered"));
    }
  };

  // Ticking rows: `data-all` ticks every one, and Shift a run of them.
  let last = null;
  document.addEventListener("click", ({ target, shiftKey }) => {
    if (!target.matches?.(".pane [type=checkbox]") || !target.form) return;
    const boxes = [...target.form.querySelectorAll(".tick")];
    const ends = [boxes.indexOf(last), boxes.indexOf(target)].sort((a, b) => a - b);
    const run = target.matches("[data-all]") ? boxes : shiftKey && ends[0] >= 0 ? boxes.slice(ends[0], ends[1] + 1) : [];
    for (const box of run) box.checked = target.checked;
    last = target;
  });

  // Two sliders and the text box of a range follow each other.
  document.addEventListener("input", ({ target }) => {
    const pair = target.closest?.("[data-range]");
    if (pair) {
      const box = document.querySelector(`#${pair.dataset.range} input`);
      box.value = [...pair.querySelectorAll("input")].map((end) => +end.value).sort((a, b) => a - b).join(" ");
      box.dispatchEvent(new Event("input"));
    } else if (target.closest?.(".range")) {
      const ends = (target.value || target.placeholder).split(/[\s,]+/).filter(Boolean);
      document.querySelectorAll(`[data-range=${target.closest(".range").id}] input`).forEach((end, i) => (end.value = ends[i] ?? ends[0]));
    }
  });
})();
