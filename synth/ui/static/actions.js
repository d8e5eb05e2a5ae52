// What needs no Gradio event: playing a clip, a sample's details, and copying.
(() => {
  const player = new Audio();
  let playing = null;
  player.onpause = player.onerror = () => player.paused && playing?.classList.remove("playing");

  function play(button) {
    const again = button === playing && !player.paused;
    player.pause();
    playing?.classList.remove("playing");
    if (again) return;
    playing = button;
    button.classList.add("playing");
    player.src = button.dataset.sound;
    player.play().catch(() => button.classList.remove("playing"));
  }

  async function fill(element, address, method = "GET") {
    try {
      element.innerHTML = await (await fetch(address, { method })).text();
    } catch {
      element.textContent = "The studio does not answer. Is it still running?";
    }
  }

  window.showSample = async (address) => {
    let dialog = document.querySelector("#sample");
    if (!dialog) {
      dialog = Object.assign(document.createElement("dialog"), { id: "sample", className: "pane" });
      dialog.innerHTML = '<button class="quiet" aria-label="Close">✕</button><article></article>';
      dialog.onclick = ({ target }) => target.matches("#sample, #sample > button") && dialog.close();
      dialog.onclose = () => player.pause();
      document.querySelector("#views").append(dialog);
    }
    await fill(dialog.querySelector("article"), address);
    if (!dialog.open) dialog.showModal();
  };

  const actions = {
    sound: play,
    details: (element) => window.showSample(element.dataset.details),
    theme: () => document.body.classList.toggle("dark"),
    async replay(button) {
      button.disabled = true;
      document.querySelector("#replayed").innerHTML = '<p class="notice busy">Replaying…</p>';
      await fill(document.querySelector("#replayed"), button.dataset.replay, "POST");
      button.disabled = false;
    },
    async copy(button) {
      getSelection().selectAllChildren(button.nextElementSibling);
      await navigator.clipboard?.writeText(button.nextElementSibling.textContent);
    },
  };

  document.addEventListener("click", (event) => {
    for (const [name, act] of Object.entries(actions)) {
      const element = event.target.closest?.(`.pane [data-${name}]`);
      if (element) return act(element);
    }
  });

  document.addEventListener("keydown", ({ target, key }) => key === "Enter" && target.matches(".pane [tabindex]") && target.click());
})();
