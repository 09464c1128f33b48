// Keeps a page current, and carries a long search on. Every page works without it.

const PAUSE_MS = 2000;

async function load(url) {
  const response = await fetch(url);
  if (!response.ok) throw new Error(response.statusText);
  return new DOMParser().parseFromString(await response.text(), "text/html");
}

function renew(part, fresh) {
  if (!fresh || fresh.isEqualNode(part) || (!getSelection().isCollapsed && getSelection().containsNode(part, true))) return;
  // A form may appear, but never turns into another: what is approved must be what was read.
  if (part.dataset.live === "once" && part.querySelector("form") && fresh.querySelector("form")) return;
  const focused = part.contains(document.activeElement) && document.activeElement;
  if (focused && !focused.href) return;
  part.replaceChildren(...fresh.childNodes);
  if (focused) [...part.querySelectorAll("a")].find((link) => link.href === focused.href)?.focus({ preventScroll: true });
}

async function refresh() {
  const started = performance.now();
  if (!document.hidden) {
    // Where only the count of approvals is live, a cheap page has it too.
    const url = document.querySelector("main [data-live]") ? location.origin + location.pathname + location.search : location.origin;
    const page = await load(url).catch(() => null);
    document.getElementById("stale").hidden = page !== null;
    for (const part of page ? document.querySelectorAll("[data-live]") : []) renew(part, page.getElementById(part.id));
  }
  // An open page takes at most a tenth of the server's time.
  setTimeout(refresh, Math.max(PAUSE_MS, 10 * (performance.now() - started)));
}

async function searchOn(found) {
  const rows = found.querySelector("tbody");
  while (found.dataset.short === "true" && rows.children.length < found.dataset.page) {
    const next = document.querySelector("a[rel=next]");
    next.textContent = "Searching…";
    const page = await load(next.href).catch(() => null);
    if (!page) return next.replaceChildren("Search further →");
    rows.append(...page.querySelectorAll("#found tbody tr"));
    found.dataset.short = page.getElementById("found").dataset.short;
    next.replaceWith(...page.querySelectorAll("a[rel=next]"));
    const none = document.getElementById("none");
    if (none && rows.children.length) none.remove();
    else if (none && found.dataset.short !== "true") none.textContent = "No job matches.";
  }
}

setTimeout(refresh, PAUSE_MS);
if (document.getElementById("found")) searchOn(document.getElementById("found"));
