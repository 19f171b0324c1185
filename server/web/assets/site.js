// What every served page does: it keeps the browser's key, posts, and stays up to date.
"use strict";

const site = (() => {
  const meta = (name) => document.querySelector(`meta[name="zooparity-${name}"]`)?.content;
  const root = new URL(meta("root"), location);
  const notice = document.getElementById("notice");
  const UNREACHABLE = "the server does not answer";

  // Unlike a cookie, this storage is not shared with the other ports of the host.
  const keyName = `zooparity-key ${root.pathname}`;
  let key = meta("key");
  try {
    if (key) localStorage.setItem(keyName, key);
    key = localStorage.getItem(keyName);
  } catch {
    // Without storage, the key lasts as long as this page.
  }

  // The token stays out of the history, and out of any link that is copied from the address bar.
  const address = new URL(location);
  for (const secret of ["token", "ticket"]) address.searchParams.delete(secret);
  if (address.href !== location.href) history.replaceState(null, "", address);

  const headers = { "Zooparity-Key": key ?? "" };

  // Goes where the server's answer says. If it refuses, gives its reasons by the name of the field.
  async function post(path, body) {
    let response;
    try {
      response = await fetch(new URL(path, root), { method: "POST", headers, body });
    } catch {
      return { "": UNREACHABLE };
    }
    if (response.headers.get("Content-Type") !== "application/json") {
      return { "": await response.text() };
    }
    const answer = await response.json();
    if (answer.location) location.assign(new URL(answer.location, root));
    return answer.refusals;
  }

  document.addEventListener("click", async ({ target }) => {
    const button = target.closest("button[data-post]");
    if (!button || button.ariaDisabled) return;
    button.ariaDisabled = true;
    const refusals = await post(button.dataset.post);
    if (!refusals) return;
    notice.textContent = refusals[""];
    button.ariaDisabled = null;
  });

  // The back button may restore a page as it was left.
  addEventListener("pageshow", () => {
    for (const button of document.querySelectorAll("[data-post]")) button.ariaDisabled = null;
  });

  const relative = new Intl.RelativeTimeFormat("en");
  const absolute = new Intl.DateTimeFormat("en", { dateStyle: "medium", timeStyle: "short" });

  // Only a page that polls can keep "5 minutes ago" true.
  function wordTimes(page) {
    const polls = Boolean(page.querySelector("main")?.dataset.pollMs);
    for (const time of page.querySelectorAll("time")) {
      const date = new Date(time.dateTime);
      const minutes = Math.round((Date.now() - date) / 60_000);
      if (!polls || minutes >= 36 * 60) time.textContent = absolute.format(date);
      else if (minutes >= 90) time.textContent = relative.format(-Math.round(minutes / 60), "hour");
      else time.textContent = minutes < 1 ? "just now" : relative.format(-minutes, "minute");
    }
  }

  // Changes only what differs, so that focus, selection and a click under way survive.
  function patch(node, fresh) {
    if (node.isEqualNode(fresh)) return;
    const isSameElement = node.cloneNode().isEqualNode(fresh.cloneNode());
    if (!isSameElement || node.childNodes.length !== fresh.childNodes.length) {
      node.replaceWith(fresh);
      return;
    }
    [...fresh.childNodes].forEach((child, index) => patch(node.childNodes[index], child));
  }

  function update(fresh) {
    const focused = document.activeElement;
    wordTimes(fresh);
    for (const part of document.querySelectorAll("[data-live]")) {
      patch(part, fresh.getElementById(part.id));
    }
    if (!focused.isConnected) [...document.links].find(({ href }) => href === focused.href)?.focus();
    document.title = fresh.title;
    document.querySelector("main").dataset.pollMs = fresh.querySelector("main").dataset.pollMs;
  }

  // Gives the reason why the page could not be brought up to date, if there is one.
  async function refresh() {
    const RESET_CONTENT = 205;
    try {
      const response = await fetch(location, {
        headers: { "Zooparity-Poll": "1" },
        signal: AbortSignal.timeout(30_000),
      });
      const text = await response.text();
      if (response.status === RESET_CONTENT) {
        document.querySelector("main").dataset.pollMs = "";
        location.reload();
      } else if (response.headers.get("Content-Security-Policy")) {
        update(new DOMParser().parseFromString(text, "text/html"));
      } else {
        return text;
      }
    } catch {
      return UNREACHABLE;
    }
  }

  const next = (event) => new Promise((resolve) => {
    document.addEventListener(event, resolve, { once: true });
  });

  async function poll() {
    // However many pages are open, a server that is slow to answer is asked less often.
    const PATIENCE = 10;
    const main = document.querySelector("main");
    for (let took = 0; main?.dataset.pollMs;) {
      const pause = Math.min(30_000, Math.max(main.dataset.pollMs, PATIENCE * took));
      await new Promise((resolve) => setTimeout(resolve, pause));
      while (document.hidden) await next("visibilitychange");
      const start = performance.now();
      const problem = await refresh();
      took = performance.now() - start;
      if (problem) notice.textContent = `This page is out of date: ${problem}`;
      else if (main.classList.contains("stale")) notice.textContent = "";
      main.classList.toggle("stale", Boolean(problem));
    }
  }

  wordTimes(document);
  poll();
  return { root, headers, post, UNREACHABLE };
})();
