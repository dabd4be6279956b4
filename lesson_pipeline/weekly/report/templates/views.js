// The address names what is shown: #week or one of its sections, #lessons?search=..., #health, or #lesson/ID.
const lessonView = document.getElementById("lesson");
const reportTitle = document.title;
let unpacked;

async function unpackViews() {
  const text = atob(document.getElementById("packed-views").content.textContent);
  const bytes = new Uint8Array(text.length);
  for (let index = 0; index < text.length; index++) bytes[index] = text.charCodeAt(index);
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
  return new Map(Object.entries(await new Response(stream).json()));
}

/** The markup of the lesson that an address names. The template has escaped everything in it. */
async function markupOf(address) {
  const views = await (unpacked ??= unpackViews());
  const id = new URLSearchParams(`id=${address.slice("#lesson/".length)}`).get("id");
  return views.get(id) ?? '<h1>This report has no such lesson</h1><p><a href="#lessons">See every lesson</a></p>';
}

async function showAddress() {
  const address = location.hash;
  const [name, query] = address.slice(1).split("?");
  let target = document.getElementById(name);
  if (address.startsWith("#lesson/")) {
    const markup = await markupOf(address);
    if (address !== location.hash) return;
    lessonView.innerHTML = markup;
    lessonView.querySelector(".back a")?.setAttribute("href", listAddress());
    drawCharts(lessonView);
    target = lessonView;
  } else if (!target?.closest(".view") || target === lessonView) {
    target = document.getElementById("week");
  }
  const view = target.closest(".view");
  for (const each of document.querySelectorAll(".view")) each.hidden = each !== view;
  for (const tab of document.querySelectorAll("nav a")) tab.ariaCurrent = tab.hash === `#${view.id}` ? "page" : null;
  if (view.id === "lessons") restoreList(query);
  document.title = view === lessonView ? `${view.querySelector("h1").textContent} · ${reportTitle}` : reportTitle;
  pointAt(null);
  arriveAt(target, view);
}

/** Back at the link that was followed, if this is a return; else at the heading. */
function arriveAt(target, view) {
  const left = history.state;
  const link = left && [...view.querySelectorAll("a")].filter((each) => each.hash === left.link)[left.index];
  const heading = target.querySelector("h1, h2");
  if (link) {
    for (let fold = link.closest("details"); fold; fold = fold.parentElement.closest("details")) fold.open = true;
    link.focus({ preventScroll: true });
    scrollBy(0, link.getBoundingClientRect().top - left.top);
    return;
  }
  if (heading && location.hash) {
    heading.tabIndex = -1;
    heading.focus({ preventScroll: true });
  }
  if (target.id === "what-can-go") target.querySelector("details")?.toggleAttribute("open", true);
  if (target === view) scrollTo(0, 0);
  else target.scrollIntoView();
}

document.addEventListener("click", (event) => {
  const link = event.target.closest("a[href^='#']");
  if (link && !event.ctrlKey && !event.metaKey && !event.shiftKey) {
    // The browser's own jump would come before the view is shown, and would scroll the header away.
    event.preventDefault();
    const alike = [...(link.closest(".view")?.querySelectorAll("a") ?? [])].filter((each) => each.hash === link.hash);
    history.replaceState({ link: link.hash, index: alike.indexOf(link), top: link.getBoundingClientRect().top }, "");
    history[link.hash === location.hash ? "replaceState" : "pushState"](null, "", link.hash);
    showAddress();
  }
});

history.scrollRestoration = "manual";
addEventListener("popstate", showAddress);
drawCharts(document);
showAddress();
