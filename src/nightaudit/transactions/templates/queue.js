"use strict";
// Search, sort and print the case lists.
const selectAll = (parent, selector) => [...parent.querySelectorAll(selector)];
const [searchInput, ruleSelect, sortSelect] = ["search", "raised", "sort"].map((id) => document.getElementById(id));
const caseLists = selectAll(document, ".queue").map((card) => ({ card, entries: selectAll(card, "ol > li"), limit: +card.dataset.initialCount }));
// Commas are removed so that "1234.50" matches "1,234.50".
const normalizeText = (text) => text.toLowerCase().replaceAll(",", "").replace(/\s+/g, " ").trim();
const searchableTexts = new Map(selectAll(document, ".who b, .about span, .about code").map((element) => [element, normalizeText(element.textContent)]));
// The separator of rule names, and so never the name of a rule.
const ALL_ALERTS = "|";

// Matches `query` as a substring of one value. A trailing number must match in full: "shop 1" does not match "shop 12".
function createMatcher(query) {
  const endsWithNumber = / \d+$/.test(query);
  return (text) => text.split(query).slice(1).some((remainder) => !(endsWithNumber && /^\d/.test(remainder)));
}

function filterCase(entry, query) {
  const titleMatch = entry.querySelector(".who .hit");
  const payments = selectAll(entry, ".payment");
  for (const payment of payments) {
    const matchesQuery = !query || titleMatch || payment.querySelector(".hit");
    const matchesRule = ruleSelect.value === ALL_ALERTS || payment.dataset.by.split("|").includes(ruleSelect.value);
    payment.hidden = !(matchesQuery && matchesRule);
  }
  const details = entry.firstElementChild;
  if (query && !titleMatch && !details.open) details.open = details.openedBySearch = true;
  else if (!query && details.openedBySearch) details.open = details.openedBySearch = false;
  entry.hidden = payments.every((payment) => payment.hidden);
}

function renderCaseLists() {
  const query = normalizeText(searchInput.value);
  const filters = [query && `“${searchInput.value}”`, ruleSelect.value !== ALL_ALERTS && ruleSelect.selectedOptions[0].text].filter(Boolean);
  const matchesQuery = createMatcher(query);
  searchableTexts.forEach((text, element) => element.classList.toggle("hit", Boolean(query) && matchesQuery(text)));
  for (const { card, entries, limit } of caseLists) {
    const sortedEntries = [...entries].sort((a, b) => b.dataset[sortSelect.value] - a.dataset[sortSelect.value]);
    sortedEntries.forEach((entry) => filterCase(entry, query));
    card.querySelector("ol").replaceChildren(...sortedEntries);
    const matchingEntries = sortedEntries.filter((entry) => !entry.hidden);
    matchingEntries.forEach((entry, index) => entry.classList.toggle("beyond", index >= limit));
    card.querySelector(".all").hidden = matchingEntries.length <= limit;
    card.querySelector(".shown").textContent = formatMatchCount(matchingEntries.length, limit, filters.length > 0);
  }
  document.getElementById("filtered").textContent = filters.length ? `Filtered: only alerts that match ${filters.join(" and ")}.` : "";
  document.dispatchEvent(new Event("filterchange"));
}

function formatMatchCount(matchCount, limit, isFiltered) {
  if (!matchCount) return "No case on this page matches.";
  if (matchCount > limit) return `The first ${limit} of ${matchCount}`;
  return isFiltered ? `${matchCount} found` : "";
}

document.querySelector(".tools").hidden = false;
for (const control of [searchInput, ruleSelect, sortSelect]) {
  // The value is stored in `history.state`, so that back navigation restores it.
  control.value = history.state?.[control.id] ?? control.value;
  control.addEventListener("input", () => {
    renderCaseLists();
    history.replaceState({ ...history.state, [control.id]: control.value }, "");
  });
}
for (const caseList of caseLists) {
  caseList.card.querySelector(".all").addEventListener("click", () => {
    const firstRevealed = caseList.card.querySelector(".beyond:not([hidden]) summary");
    caseList.limit = Infinity;
    renderCaseLists();
    firstRevealed.focus({ preventScroll: true });
  });
}
document.addEventListener("keydown", (event) => {
  if (event.key === "/" && event.target !== searchInput) {
    event.preventDefault();
    searchInput.focus();
  }
});
addEventListener("pageshow", renderCaseLists);
addEventListener("beforeprint", () => {
  const closedCases = selectAll(document, ".queue details:not([open])");
  closedCases.forEach((details) => (details.open = true));
  addEventListener("afterprint", () => closedCases.forEach((details) => (details.open = false)), { once: true });
});
renderCaseLists();
