// Every page and form also works without this file.

function foldFiltersOnPhones() {
  if (!matchMedia("(max-width: 52rem)").matches) return;
  for (const filters of document.querySelectorAll("details[data-folds]")) filters.open = false;
}

// Not `form.method`, which a field named "method" hides.
const posts = (form) => form.getAttribute("method") === "post";

// A search's address holds only what was filled in, which makes it fit to share.
document.addEventListener("formdata", ({ target, formData }) => {
  if (posts(target)) return;
  for (const [name, value] of [...formData]) if (value === "") formData.delete(name);
});

// A double click must not void twice, or replace a token that was just shown.
document.addEventListener("submit", (event) => {
  const form = event.target;
  if (!posts(form)) return;
  if (form.hasAttribute("aria-busy")) event.preventDefault();
  form.setAttribute("aria-busy", "true");
  setTimeout(() => form.removeAttribute("aria-busy"), 3000);
});

document.addEventListener("input", ({ target }) => target.form?.setAttribute("data-edited", ""));

// Back can show a page from the browser's memory, whatever its Cache-Control says. By then the
// visitor may have signed out, or a video may have been taken down, so such a page is loaded again.
const mustReload = () => document.querySelector("[data-confidential], video");

addEventListener("pagehide", ({ persisted }) => {
  if (persisted && mustReload()) document.body.replaceChildren();
});

addEventListener("pageshow", ({ persisted }) => {
  if (!persisted) return;
  if (!document.body.hasChildNodes()) return location.reload();
  // The filters must name what the page shows, not what was chosen just before leaving it.
  for (const form of document.forms) {
    form.reset();
    form.removeAttribute("data-edited");
  }
});

// After a form, the browser's address may be the form's, and a reload would send it again.
function loadAgain() {
  history.replaceState(null, "", document.body.dataset.url);
  location.reload();
}

// Tabs tell each other who is signed in, so that none shows an account's page after its sign-out.
function followOtherTabs() {
  const { account } = document.body.dataset;
  if (account === undefined) return;
  addEventListener("storage", ({ key, newValue }) => {
    if (key !== "account" || !account || newValue === account) return;
    document.body.replaceChildren();
    loadAgain();
  });
  localStorage.setItem("account", account);
}

function isInUse(region) {
  const selection = getSelection();
  return (
    region.querySelector(":focus-visible, select:focus, input:focus, [data-edited], :active") ||
    [...region.querySelectorAll("video")].some((video) => !video.paused) ||
    (!selection.isCollapsed && selection.containsNode(region, true))
  );
}

// Each live element's HTML as the server sent it, before any script or visitor changed it.
const sent = new WeakMap();

// The element to show: the old one if nothing is new or it is in use, else the fresh one.
function latest(old, fresh) {
  if (old && (sent.get(old) === fresh.outerHTML || isInUse(old))) return old;
  sent.set(fresh, fresh.outerHTML);
  if (!old) return fresh;
  for (const details of old.querySelectorAll("details[id]")) {
    fresh.querySelector(`#${CSS.escape(details.id)}`)?.toggleAttribute("open", details.open);
  }
  const offsets = [...old.querySelectorAll(".scroll")].map((box) => box.scrollLeft);
  old.replaceWith(fresh);
  fresh.querySelectorAll(".scroll").forEach((box, n) => (box.scrollLeft = offsets[n] ?? 0));
  return fresh;
}

function updateParts(region, fresh) {
  const sources = [...fresh.children].map((part) => part.outerHTML);
  const parts = [...fresh.children].map((part) => latest(document.getElementById(part.id), part));
  for (const old of [...region.children]) if (!parts.includes(old) && !isInUse(old)) old.remove();
  // Moving an element takes its focus away, so the others are placed around those in use.
  let before = null;
  for (const part of parts) {
    const inPlace = part.parentNode === region && part.previousElementSibling === before;
    if (!inPlace && !isInUse(part)) before ? before.after(part) : region.prepend(part);
    before = part;
  }
  Object.assign(region.dataset, fresh.dataset);
  // A part that was left because it was in use is still due.
  const current = parts.every((part, n) => sent.get(part) === sources[n]);
  if (!current || region.children.length > parts.length) delete region.dataset.revision;
}

// Keeps #live current, but never changes it under someone who is working in it.
async function keepCurrent() {
  let region = document.getElementById("live");
  if (!region) return;
  const inParts = "parts" in region.dataset;
  for (const each of inParts ? region.children : [region]) sent.set(each, each.outerHTML);
  for (let turn = 1; Number(region.dataset.refresh) > 0; turn++) {
    await new Promise((wake) => setTimeout(wake, 1000 * region.dataset.refresh));
    if (document.hidden) continue;
    try {
      // With the revision, an unchanged page costs next to nothing. It does not cover all videos.
      const { revision } = region.dataset;
      const headers = revision && turn % 10 ? { "X-Revision": revision } : {};
      const reply = await fetch(document.body.dataset.url, { headers });
      // Signed out, revoked or made private.
      if (reply.redirected || [403, 404].includes(reply.status)) return loadAgain();
      const page = new DOMParser().parseFromString(await reply.text(), "text/html");
      const fresh = page.getElementById("live");
      if (!fresh) continue;
      if (inParts) updateParts(region, fresh);
      else region = latest(region, fresh);
      dispatchEvent(new Event("refreshed"));
    } catch {
      // The arena is restarting, or the network is away. What is shown stays, with its time.
    }
  }
}

keepCurrent();
foldFiltersOnPhones();
followOtherTabs();
