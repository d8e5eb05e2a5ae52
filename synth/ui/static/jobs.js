// The strip of jobs. A plain request is cheap enough to repeat more often than a Gradio timer.
window.studio ??= {};
(() => {
  const RUNNING_MS = 200;
  const IDLE_MS = 1000;

  studio.followJobs = async (props) => {
    let ended = null;
    let wake = () => {};
    addEventListener("answered", () => wake());
    while (true) {
      const acted = new Promise((done) => (wake = done));
      const now = await fetch("studio/jobs").then((answer) => answer.json()).catch(() => null);
      if (now) {
        if (props.value !== now.html) props.value = now.html;
        if (ended !== null && ended !== now.ended) studio.refresh();
        ended = now.ended;
      }
      setTimeout(wake, now?.running ? RUNNING_MS : IDLE_MS);
      await acted;
    }
  };
})();
