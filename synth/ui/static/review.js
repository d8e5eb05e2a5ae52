// The review keys. One that comes while a decision is on its way waits for the next sample.
(() => {
  const keys = [];
  let waiting = false;

  function press(key) {
    const button = document.querySelector(`#desk [data-key="${CSS.escape(key)}"]`);
    if (button?.offsetParent) button.click();
  }

  document.addEventListener("click", (event) => {
    const button = event.target.closest?.("#desk [data-act]");
    if (!button) return;
    if (waiting) {
      event.stopPropagation();
      if (button.dataset.key) keys.push(button.dataset.key);
    }
    waiting = true;
  }, true);

  document.addEventListener("drawn", ({ target }) => {
    if (!target.closest("#desk")) return;
    waiting = false;
    if (target.querySelector("[role=alert]")) keys.length = 0;
    while (keys.length && !waiting) press(keys.shift());
  });

  document.addEventListener("keydown", (event) => {
    const { target, key } = event;
    if (key === "Enter" && target.matches("[data-new-label]")) {
      target.nextElementSibling.dataset.label = target.value;
      target.nextElementSibling.click();
      target.value = "";
      target.blur();
    }
    const isModified = event.ctrlKey || event.metaKey || event.altKey || event.repeat;
    if (studio.view() !== "review" || isModified || key.length > 1 || target.closest("input, textarea, dialog")) return;
    event.preventDefault();
    if (key === " ") document.querySelector("#desk .focus .play")?.click();
    else if (waiting) keys.push(key.toLowerCase());
    else press(key.toLowerCase());
  });
})();
