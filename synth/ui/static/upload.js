// Sends a dropped or chosen folder, zip or table to the studio, and then tells its pane.
(() => {
  const AT_ONCE = 6;
  let last = null; // Add sends these again, as with another choice of columns

  async function* walk(entry) {
    if (entry.isFile) {
      yield [entry.fullPath.slice(1), await new Promise((done, failed) => entry.file(done, failed))];
      return;
    }
    const reader = entry.createReader();
    for (let some; (some = await new Promise((done, failed) => reader.readEntries(done, failed))).length; ) {
      for (const inner of some) yield* walk(inner);
    }
  }

  async function upload(zone, listing) {
    const status = zone.querySelector("output");
    const batch = [...crypto.getRandomValues(new Uint8Array(12))].map((byte) => byte.toString(16).padStart(2, "0")).join("");
    try {
      const files = [...(last = await listing)];
      const tops = new Set(files.map(([path]) => path.split("/")[0]));
      const top = tops.size === 1 ? [...tops][0] : "";
      const total = files.length;
      let sent = 0;
      const sendEach = async () => {
        for (let next; (next = files.pop()); ) {
          const path = top && next[0] !== top ? next[0].slice(top.length + 1) : next[0];
          const answer = await fetch(`studio/upload?${new URLSearchParams({ batch, path })}`, { method: "PUT", body: next[1] });
          if (!answer.ok) throw new Error(((files.length = 0), await answer.text()));
          status.value = `Sent ${(++sent).toLocaleString()} of ${total.toLocaleString()} files`;
        }
      };
      status.value = "Sending…";
      await Promise.all(Array.from({ length: AT_ONCE }, sendEach));
      status.value = "";
      const fields = `${new URLSearchParams(new FormData(zone.closest("form")))}`;
      zone.closest(".html-container > .pane").send({ act: "uploaded", batch, top, fields });
    } catch (error) {
      status.value = `The upload failed. ${error.message}`;
    }
  }

  document.addEventListener("change", ({ target }) => {
    const zone = target.closest?.(".drop");
    if (!zone || !target.files?.length) return;
    upload(zone, [...target.files].map((file) => [file.webkitRelativePath || file.name, file]));
    target.value = "";
  });
  document.addEventListener("click", (event) => {
    const form = event.target.closest?.("#add [data-act=add]")?.form;
    if (!form || !last || form.elements.source.value) return;
    event.stopPropagation();
    upload(form.querySelector(".drop"), last);
  }, true);
  document.addEventListener("dragover", (event) => event.target.closest?.(".drop") && event.preventDefault());
  document.addEventListener("drop", (event) => {
    const zone = event.target.closest?.(".drop");
    if (!zone) return;
    event.preventDefault();
    const items = [...event.dataTransfer.items].filter((item) => item.kind === "file").map((item) => item.webkitGetAsEntry() ?? item.getAsFile());
    const lists = items.map((item) => (item instanceof File ? [[item.name, item]] : Array.fromAsync(walk(item))));
    upload(zone, Promise.all(lists).then((found) => found.flat()));
  });
})();
