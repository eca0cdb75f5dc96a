// What the pages cannot do without a script: follow a running apply, unfold all diffs at once,
// close a pop-up with Escape, and keep a form from being sent twice. The server makes all markup.
"use strict";

const pause = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));

// The answer to `data-next` is this page again, as soon as there is news.
async function follow(live) {
  const announcement = document.getElementById("announcement");
  while (live.dataset.next) {
    try {
      const answer = await fetch(live.dataset.next);
      if (answer.status >= 500) throw new Error(answer.statusText);
      const fresh = new DOMParser().parseFromString(await answer.text(), "text/html").getElementById("live");
      // The session has ended, or the apply is gone. The server says which.
      if (!fresh) return location.reload();
      const focused = live.contains(document.activeElement) && document.activeElement.id;
      live.replaceWith(fresh);
      live = fresh;
      if (focused) document.getElementById(focused)?.focus();
      announcement.className = "unseen";
      if (announcement.textContent !== live.dataset.announce) announcement.textContent = live.dataset.announce;
      await pause(400);
    } catch {
      announcement.className = "notice warn";
      announcement.textContent = "The service does not answer, so this may be out of date. Trying again.";
      await pause(2000);
    }
  }
}

const live = document.getElementById("live");
if (live) follow(live);

const unfold = document.querySelector("[data-unfold]");
if (unfold) {
  const folded = () => document.querySelector("details.change:not([open])") !== null;
  const relabel = () => (unfold.textContent = folded() ? "Unfold all" : "Fold all");
  unfold.addEventListener("click", () => {
    const open = folded();
    for (const change of document.querySelectorAll("details.change")) change.open = open;
  });
  document.addEventListener("toggle", relabel, true);
  relabel();
  unfold.hidden = false;
}

document.addEventListener("keydown", (event) => {
  const popup = event.key === "Escape" && document.querySelector(".popup[open]");
  if (popup) {
    popup.open = false;
    popup.querySelector("summary").focus();
  }
});

document.addEventListener("submit", (event) => {
  const form = event.target;
  if (form.method !== "post") return;
  if (form.ariaBusy) return event.preventDefault();
  form.ariaBusy = "true";
  // The visitor may stop the request, and no event says so.
  setTimeout(() => (form.ariaBusy = null), 10000);
});

// The back button can bring a page back as it was left.
addEventListener("pageshow", () => {
  for (const form of document.forms) form.ariaBusy = null;
});
