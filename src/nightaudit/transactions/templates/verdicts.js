// Record verdicts and download them as a labels file, without any network request. Runs after queue.js.
const VERDICT_LABELS = { fraud: "Fraud", "false alarm": "False alarm" };
const runName = document.getElementById("queue").dataset.run;
// `marks` maps alert keys to verdicts. `saved` is the CSV text of the last download.
const state = { marks: {}, saved: "" };
const renderCallbacks = [];
const formatLabelsCsv = () => `alert_key,is_fraud\r\n${Object.entries(state.marks).map((mark) => `${mark}\r\n`).join("")}`;

// A browser may deny localStorage to an email attachment. `state` then lasts only until the page is closed.
function withStorage(callback) {
  try {
    callback(localStorage, `nightaudit ${runName}`);
  } catch {}
}

function createElement(tag, className, textContent = "") {
  return Object.assign(document.createElement(tag), { className, textContent });
}

function createVerdictButtons(payments) {
  const group = createElement("div", "verdict");
  const getVisibleKeys = () => payments.filter((payment) => !payment.hidden).map((payment) => payment.dataset.key);
  for (const [verdict, label] of Object.entries(VERDICT_LABELS)) {
    const button = group.appendChild(createElement("button", verdict.split(" ")[0], payments.length > 1 ? `All ${label.toLowerCase()}` : label));
    const isPressed = () => getVisibleKeys().length > 0 && getVisibleKeys().every((key) => state.marks[key] === verdict);
    button.addEventListener("click", () => {
      const wasPressed = isPressed();
      getVisibleKeys().forEach((key) => (wasPressed ? delete state.marks[key] : (state.marks[key] = verdict)));
      saveState();
    });
    renderCallbacks.push(() => button.setAttribute("aria-pressed", isPressed()));
  }
  return group;
}

function saveState() {
  withStorage((storage, key) => storage.setItem(key, JSON.stringify(state)));
  renderVerdicts();
}

function renderVerdicts() {
  renderCallbacks.forEach((callback) => callback());
  const verdictCount = Object.keys(state.marks).length;
  const saveStatus = state.saved === formatLabelsCsv() ? "saved. Put the file in inbox/labels/." : "marked, and not yet saved.";
  document.getElementById("marked").textContent = `${verdictCount} verdict${verdictCount === 1 ? "" : "s"} ${saveStatus}`;
  document.getElementById("saving").hidden = !verdictCount;
}

withStorage((storage, key) => Object.assign(state, JSON.parse(storage.getItem(key))));
for (const entry of caseLists.flatMap((caseList) => caseList.entries)) {
  const payments = selectAll(entry, ".payment");
  const counter = entry.querySelector(".stake").appendChild(createElement("small", "marks"));
  payments.forEach((payment) => payment.append(createVerdictButtons([payment])));
  if (payments.length > 1) entry.querySelector(".payments").prepend(createVerdictButtons(payments));
  renderCallbacks.push(() => {
    const markedCount = payments.filter((payment) => state.marks[payment.dataset.key]).length;
    counter.textContent = markedCount ? `✓ ${markedCount} marked` : "";
  });
}
document.getElementById("save").addEventListener("click", () => {
  const href = URL.createObjectURL(new Blob([formatLabelsCsv()], { type: "text/csv" }));
  Object.assign(document.createElement("a"), { href, download: `verdicts-${runName}.csv` }).click();
  state.saved = formatLabelsCsv();
  saveState();
});
document.addEventListener("filterchange", renderVerdicts);
renderVerdicts();
