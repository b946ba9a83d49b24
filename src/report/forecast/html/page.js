// Without this script the page lacks only its search and its copy buttons.

/** @type {(selector: string) => HTMLElement[]} */
const all = (selector) => Array.from(document.querySelectorAll(selector));
for (const element of all(".scripted")) element.hidden = false;

const search = /** @type {HTMLInputElement} */ (all("#search")[0]);
const items = all("article, .map li, #workloads tbody tr").map((element) => {
  const team = element.closest(".team")?.querySelector("h3")?.textContent;
  const place = element.closest(".pool")?.getAttribute("data-name");
  const parts = [team, place, ...Array.from(element.children, (child) => child.textContent)];
  return { element, text: parts.join(" ").toLowerCase() };
});

function filter() {
  const words = search.value.toLowerCase().split(/\s+/).filter(Boolean);
  const isSearching = words.length > 0;
  for (const { element, text } of items) element.hidden = !words.every((word) => text.includes(word));
  for (const group of all(".team, .pool, .searched")) {
    group.hidden = isSearching && !group.querySelector(":is(article, .map li, tbody tr):not([hidden])");
  }
  document.body.classList.toggle("searching", isSearching);
  all("#workloads details")[0].toggleAttribute("open", isSearching);
  const matches = items.filter(({ element }) => !element.hidden).length;
  all("#matches")[0].textContent = isSearching ? `${matches} found` : "";
}
search.addEventListener("input", filter);

document.addEventListener("click", async (event) => {
  const target = /** @type {HTMLElement} */ (event.target);
  const command = target.parentElement?.nextElementSibling;
  if (target.closest("a")) {
    // What a link leads to must be neither covered nor filtered out.
    for (const panel of all(":popover-open")) panel.hidePopover();
    search.value = "";
    filter();
  } else if (target.matches(".copy") && command) {
    getSelection()?.selectAllChildren(command);
    await navigator.clipboard.writeText(command.textContent);
    target.textContent = "Copied";
  }
});
