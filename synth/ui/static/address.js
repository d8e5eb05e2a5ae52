// The address holds the view, the open dataset and each view's fields. This tells Gradio when it changes.
window.studio ??= {};
(() => {
  const params = () => new URLSearchParams(location.search);
  const left = new Map(); // for each view, its query when it was last seen
  let views = [];
  const triggers = {};

  studio.view = () => (views.includes(params().get("view")) ? params().get("view") : views[0]);

  function markView() {
    for (const link of document.querySelectorAll("#brand nav a")) link.ariaCurrent = link.dataset.view === studio.view() ? "page" : null;
  }
  document.addEventListener("drawn", markView);

  function announce(entered, moved = false) {
    const view = studio.view();
    left.set(view, location.search);
    markView();
    if (entered) document.querySelector("#sample")?.close();
    triggers[view]("select", { query: location.search, entered, moved });
  }

  function write(query, replace) {
    history[replace || query === location.search ? "replaceState" : "pushState"](null, "", query);
    left.set(studio.view(), location.search);
  }

  studio.refresh = () => studio.view() in triggers && announce(false);
  studio.go = (query, { replace = false, moved = false } = {}) => {
    write(query, replace);
    announce(true, moved);
  };

  // A view comes back as it was left, but with the dataset that is open now.
  studio.visit = (view) => {
    const dataset = params().get("dataset");
    let query = new URLSearchParams(left.get(view));
    const moved = query.get("dataset") !== dataset;
    if (moved && view === views[0]) query = new URLSearchParams();
    query.set("view", view);
    if (dataset) query.set("dataset", dataset);
    studio.go(`?${query}`, { moved });
  };

  studio.remember = ({ view, defaults, opens }, values) => {
    if (view !== studio.view()) return;
    const query = params();
    const text = (value) => (typeof value === "string" ? value : value === null || value?.length === 0 ? "" : JSON.stringify(value));
    Object.keys(defaults).forEach((key, i) => {
      if (opens.includes(key) || text(values[i]) !== text(defaults[key])) query.set(key, text(values[i]));
      else query.delete(key);
    });
    const named = opens.map((key) => query.get(key)).filter(Boolean);
    if (named.length && !named.includes(query.get("dataset"))) query.set("dataset", named[0]);
    write(`?${query}`, true);
  };

  studio.connect = (view, props, trigger, watch) => {
    triggers[view] = trigger;
    watch("value", () => {
      if (props.value && view === studio.view()) studio.go(props.value.slice(props.value.indexOf("?")), { replace: true });
    });
  };

  studio.start = async (names) => {
    views = names;
    while (!views.every((view) => view in triggers) || !document.querySelector("#brand nav")) await new Promise(requestAnimationFrame);
    addEventListener("popstate", () => announce(true));
    announce(true);
  };

  document.addEventListener("click", (event) => {
    const link = event.target.closest?.(".pane a[href^='?']");
    if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    if (link.dataset.view) studio.visit(link.dataset.view);
    else studio.go(link.getAttribute("href"));
  });

  // A form with `data-address` puts its fields there.
  function follow(event) {
    const form = event.target.closest?.("form[data-address]");
    if (!form) return;
    const query = params();
    const fields = [...new FormData(form)];
    for (const key of ["p", ...fields.map(([key]) => key)]) query.delete(key);
    for (const [key, value] of fields) if (value) query.append(key, value);
    studio.go(`?${query}`);
  }
  document.addEventListener("change", follow);
})();
