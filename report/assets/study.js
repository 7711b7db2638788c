// The tables and figures of a sweep.
const study = JSON.parse(document.getElementById("data").textContent);
const PARTS = ["Convolution weights", "Convolution biases", "Norm weights", "Norm biases"];
const DIGITS = ["1", "2", "3", "4"];

const mean = values => values.reduce((sum, value) => sum + value, 0) / values.length;
const fixed = (value, digits = 2) => (Number.isFinite(value) ? value.toFixed(digits) : "–");
const numbers = (runs, key) => runs.map(run => run[key]).filter(Number.isFinite);
const withDigit = (items, part, digit) => items.filter(item => String(item.init)[part] === digit);

function deviation(values) {
  const centre = mean(values);
  return Math.sqrt(values.reduce((sum, v) => sum + (v - centre) ** 2, 0) / (values.length - 1));
}

function groupBy(items, key) {
  const groups = new Map();
  for (const item of items) groups.set(item[key], [...(groups.get(item[key]) ?? []), item]);
  return [...groups.values()];
}

// An image's codes, best first. Those without a PSNR come last.
function codesOf(runs) {
  return groupBy(runs, "init")
    .map(own => ({
      init: own[0].init, run: own[0],
      best: mean(numbers(own, "best_psnr")), spread: deviation(numbers(own, "best_psnr")),
      final: mean(numbers(own, "final_psnr")), step: mean(numbers(own, "best_step")),
    }))
    .sort((a, b) => (b.best || -Infinity) - (a.best || -Infinity) || a.init - b.init);
}

const images = groupBy(study.runs, "image").map(runs => {
  const codes = codesOf(runs);
  const ranked = codes.filter(code => Number.isFinite(code.best));
  return { name: study.images[runs[0].image].name, runs, codes, ranked, top: ranked.slice(0, 10) };
});
const scored = images.filter(image => image.ranked.length);

function add(parent, tag, text = "", className = "") {
  return parent.appendChild(Object.assign(document.createElement(tag), { textContent: text, className }));
}

function section(id, title, explanation, className = "cards") {
  const holder = Object.assign(add(document.getElementById("sections"), "section"), { id });
  add(holder, "h2", title);
  add(holder, "p", explanation);
  return add(holder, "div", "", className);
}

function card(parent, title) {
  const figure = add(parent, "figure");
  add(figure, "h3", title);
  return add(figure, "div");
}

function addTable(parent, heads, rows) {
  const table = add(parent, "table");
  [heads, ...rows].forEach((cells, i) => {
    const row = add(table, "tr");
    for (const cell of cells) add(row, i ? "td" : "th", cell);
  });
}

function showRanges() {
  const holder = section("ranges", "Range of the best PSNR (Table 1)", "Over all codes.", "");
  addTable(add(holder, "figure"), ["Image", "Codes", "Lowest", "by", "Highest", "by"],
    scored.map(({ name, ranked }) =>
      [name, ranked.length, ...[ranked.at(-1), ranked[0]].flatMap(c => [fixed(c.best), c.init])]));
}

function showTopTen() {
  const holder = section("top", "The top ten (Table 2, Figure 2)",
    "The spread is the standard deviation over seeds. Codes closer than that are tied.");
  for (const image of scored)
    addTable(card(holder, image.name), ["Code", "Best", "Spread", "At step", "Last step"],
      image.top.map(c => [c.init, fixed(c.best), fixed(c.spread), fixed(c.step, 0), fixed(c.final)]));
  const counts = groupBy(scored.flatMap(image => image.top), "init")
    .map(same => ({ init: same[0].init, count: same.length }));
  addTable(card(holder, "How often they recur"), ["Images", "Codes", "Which"],
    groupBy(counts, "count").sort((a, b) => b[0].count - a[0].count)
      .map(same => [same[0].count, same.length, same.map(code => code.init).sort().join(" ")]));
}

// For each seed: how far the runs with this digit lie from their image's mean.
function effects(part, digit) {
  return groupBy(study.runs, "seed").map(runs => mean(groupBy(runs, "image").map(own =>
    mean(numbers(withDigit(own, part, digit), "best_psnr")) - mean(numbers(own, "best_psnr")))
    .filter(Number.isFinite))).filter(Number.isFinite);
}

function showEffects() {
  const holder = section("effects", "Each digit's mean effect",
    "The best PSNR of the runs with that digit, less their image's mean, ± the standard deviation " +
    "over seeds. It compares fairly only where every combination was run in full.", "");
  const describe = values =>
    fixed(mean(values)) + (values.length > 1 ? ` ± ${fixed(deviation(values))}` : "");
  addTable(add(holder, "figure"), ["", ...DIGITS],
    PARTS.map((name, part) => [name, ...DIGITS.map(digit => describe(effects(part, digit)))]));
}

function showCurves(id, title, key) {
  const holder = section(id, title, "The first seed, with the default 1111 where it was run.");
  for (const image of scored) {
    const order = image.ranked.filter(c => Number.isFinite(c[key])).sort((a, b) => b[key] - a[key]);
    const shown = [[order[0], "best"], [order.at(-1), "worst"], [image.codes.find(c => c.init === 1111), "default"]]
      .filter(([code], i, all) => code && all.findIndex(([other]) => other === code) === i);
    const lines = shown.map(([code, role]) => [`${role} ${code.init}`, code.run.psnr]);
    drawPlot(card(holder, image.name), Object.fromEntries(lines), "step", "PSNR, dB");
  }
}

function showLosses() {
  const holder = section("losses", "The loss", "Without a truth there is no PSNR.");
  for (const image of images) {
    const shown = image.runs.filter(run => run.views).slice(0, COLOURS.length);
    const lines = shown.map(run => [run.init, run.loss.map(([x, y]) => [x, Math.log10(y)])]);
    drawPlot(card(holder, image.name), Object.fromEntries(lines), "step", "log10 of the loss");
  }
}

function quantile(sorted, share) {
  const place = share * (sorted.length - 1), below = Math.floor(place);
  return sorted[below] + (place - below) * (sorted[Math.ceil(place)] - sorted[below]);
}

function drawBoxes(holder, groups) {
  const y = makeAxis([0, study.settings.steps], 240, 14);
  const svg = addShape(holder, "svg", { viewBox: "0 0 360 280", fill: "#9ba5b4", role: "img" });
  for (const tick of y.ticks) {
    addShape(svg, "line", { x1: 58, x2: 345, y1: y.place(tick), y2: y.place(tick) });
    addShape(svg, "text", { x: 53, y: y.place(tick) + 4, "text-anchor": "end" }, tick);
  }
  groups.forEach((steps, i) => {
    const x = 94 + 72 * i, sorted = [...steps].sort((a, b) => a - b);
    addShape(svg, "text", { x, y: 258, "text-anchor": "middle" }, `${DIGITS[i]} (n = ${steps.length})`);
    if (!steps.length) return;
    const [least, low, middle, high, most] = [0, 0.25, 0.5, 0.75, 1].map(q => y.place(quantile(sorted, q)));
    addShape(svg, "polyline", { points: `${x},${least} ${x},${most}`, stroke: COLOURS[1] });
    addShape(svg, "rect", { x: x - 18, width: 36, y: high, height: low - high, fill: "#24455c", stroke: COLOURS[1] });
    addShape(svg, "polyline", { points: `${x - 18},${middle} ${x + 18},${middle}`, stroke: COLOURS[0] });
  });
}

function showBestSteps() {
  const holder = section("steps", "The step of the best PSNR (Figures 7 and 8)",
    "Each image's top ten, by digit: the median, the quartiles and the extremes.", "cards narrow");
  const top = scored.flatMap(image => image.top);
  PARTS.forEach((name, part) =>
    drawBoxes(card(holder, name), DIGITS.map(digit => withDigit(top, part, digit).map(c => c.step))));
}

function drawPicture(parent, view, text) {
  const canvas = Object.assign(add(parent, "canvas"), { width: view.width, height: view.height });
  const levels = atob(text), picture = new ImageData(view.width, view.height);
  picture.data.forEach((_, i) => {
    const level = levels.charCodeAt((i >> 2) * view.channels + (i & 3) % view.channels);
    picture.data[i] = (i & 3) === 3 ? 255 : level % 255;
  });
  canvas.getContext("2d").putImageData(picture, 0, 0);
}

const pictured = image => image.codes.map(code => code.run).filter(run => run.views);

function showSnapshots() {
  const holder = section("snapshots", "Snapshots by step (Figures 9 to 13)",
    "The paper's four codes, the best and the worst. Below each is its busiest part, enlarged.", "");
  for (const image of images) {
    const table = add(card(holder, image.name), "table", "", "pictures"), runs = pictured(image);
    const labels = Object.keys(Object.assign({}, ...runs.map(run => run.views[0].pictures)));
    const head = add(table, "tr");
    for (const label of ["", ...labels]) add(head, "th", label);
    for (const run of runs)
      run.views.forEach((view, enlarged) => {
        const row = add(table, "tr");
        add(row, "th", enlarged ? "" : run.init);
        for (const label of labels) {
          const cell = add(row, "td");
          if (view.pictures[label]) drawPicture(cell, view, view.pictures[label]);
          if (label === "best" && !enlarged) add(cell, "div", `${fixed(run.best_psnr)} at ${run.best_step}`);
        }
      });
  }
}

function showWeights() {
  const holder = section("weights", "The final weights",
    "All convolution weights after the last step. The end bins take whatever lies beyond them.");
  for (const image of images) {
    const lines = pictured(image).map(run => {
      const counts = run.weight_counts;
      const total = mean(counts) * counts.length;
      return [run.init, counts.flatMap((count, bin) => [0, 1].map(side =>
        [(bin + side - counts.length / 2) * 8 / counts.length, 100 * count / total]))];
    });
    const plot = card(holder, image.name);
    drawPlot(plot, Object.fromEntries(lines), "weight over its run's root mean square", "% in the bin");
    add(plot, "figcaption", "Root mean square: " +
      pictured(image).map(run => `${run.init} ${format(run.weight_deviation)}`).join(", "));
  }
}

const { settings } = study;
document.getElementById("summary").textContent =
  `Runs: ${study.runs.length}. Codes: ${settings.inits}. Seeds: ${settings.seeds}. ` +
  `Steps: ${settings.steps}. Learning rate: ${settings.lr}.` +
  (settings.sigma ? ` Noise added: ${settings.sigma}.` : "");
Object.assign(document.getElementById("note"), {
  hidden: !settings.prune,
  textContent: "This sweep was pruned: most runs ended early, and only the best codes rank fairly.",
});
if (scored.length) {
  showRanges();
  showTopTen();
  showEffects();
  showCurves("by-peak", "Best and worst by their peak (Figures 3 and 4)", "best");
  showCurves("by-last", "Best and worst at the last step (Figures 5 and 6)", "final");
  showBestSteps();
} else {
  showLosses();
}
showSnapshots();
showWeights();
