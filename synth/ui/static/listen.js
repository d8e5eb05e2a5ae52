// Runs a keyword model on the microphone: the last few seconds go to the studio, a few times a second.
(() => {
  const EVERY_MS = 240;
  const TAP = `registerProcessor("tap", class extends AudioWorkletProcessor {
    process([[samples]]) { if (samples) this.port.postMessage(samples); return true; }
  });`;
  let listening = null;

  async function listen(button) {
    const panel = button.closest(".live");
    const [status, log] = panel.querySelectorAll("output");
    const model = button.dataset.listen;
    const off = { echoCancellation: false, noiseSuppression: false, autoGainControl: false };
    const context = new AudioContext();
    const rate = context.sampleRate;
    let stream;
    listening = button;
    button.textContent = "Stop listening";
    try {
      stream = await navigator.mediaDevices.getUserMedia({ audio: off });
      await context.audioWorklet.addModule(URL.createObjectURL(new Blob([TAP], { type: "text/javascript" })));
      const tap = new AudioWorkletNode(context, "tap", { channelCount: 1, channelCountMode: "explicit", numberOfOutputs: 0 });
      let [blocks, fresh, kept, resting] = [[], 0, 4 * rate, 0];
      tap.port.onmessage = ({ data }) => (blocks.push(data), (fresh += data.length));
      context.createMediaStreamSource(stream).connect(tap);
      while (listening === button && button.offsetParent && button.dataset.listen === model) {
        await new Promise((done) => setTimeout(done, EVERY_MS));
        if (!fresh) continue;
        blocks = blocks.slice(-Math.ceil((kept + Math.min(fresh, 5 * rate)) / blocks[0].length));
        const query = new URLSearchParams({ path: model, rate, fresh });
        fresh = 0;
        const answer = await fetch(`studio/listen?${query}`, { method: "POST", body: new Blob(blocks, { type: "application/octet-stream" }) });
        if (!answer.ok) throw new Error(await answer.text());
        const { scores, threshold, rest_s, window_s } = await answer.json();
        const [word, score] = Object.entries(scores).sort((a, b) => b[1] - a[1])[0];
        kept = (window_s + 0.2) * rate;
        panel.querySelector(".bar i").style.width = `${100 * score}%`;
        status.value = `Listening: ${word} ${Math.round(100 * score)}%`;
        if (score >= threshold && context.currentTime >= resting) {
          resting = context.currentTime + rest_s;
          log.value = [`${new Date().toLocaleTimeString()}  ${word}`, ...log.value.split("\n")].slice(0, 6).join("\n");
        }
      }
      status.value = "";
    } catch (error) {
      status.value = `The microphone cannot be used. ${error.message}`;
    }
    stream?.getTracks().forEach((track) => track.stop());
    context.close();
    button.textContent = "Listen live";
    if (listening === button) listening = null;
  }

  document.addEventListener("click", ({ target }) => {
    if (!target.matches?.("[data-listen]")) return;
    if (listening === target) listening = null;
    else listen(target);
  });
})();
