// Fills in the page and runs its controls. Text from the data goes only into textContent.
const byId = id => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const frames = [...document.querySelectorAll(".frame")];
const unit = data.hounsfield ? " HU" : "";
const RAMP = [[0, 0, 4], [81, 18, 124], [183, 55, 121], [252, 137, 97], [252, 253, 191]];
const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

let view; // the one shown, decoded
const focus = { x: 0.5, y: 0.5 }; // the frame's centre, as a share of the picture
const zoom = () => 2 ** byId("zoom").value;

// `shade(pixel, component)` gives 0 to 255; NaN comes out black.
function paint(id, shade) {
  const canvas = Object.assign(byId(id), { width: view.width, height: view.height });
  const picture = new ImageData(view.width, view.height);
  for (let i = 0; i < picture.data.length; i++)
    picture.data[i] = i % 4 === 3 ? 255 : shade(i >> 2, i % 4);
  canvas.getContext("2d").putImageData(picture, 0, 0);
}

function paintValues(id, centre, width) {
  const values = view[id], channels = view.channels;
  paint(id, (pixel, c) => 255 * ((values[pixel * channels + c % channels] - centre) / width + 0.5));
}

function showWindow() {
  for (const id of ["before", "after"]) paintValues(id, +byId("centre").value, +byId("width").value);
}

function choosePreset() {
  const name = byId("preset").value;
  if (name === "custom") return;
  const tail = name === "full range" ? 0 : 0.005;
  const low = percentile(view.after, tail), high = percentile(view.after, 1 - tail);
  const [centre, width] = data.windows[name] ?? [(low + high) / 2, high - low || 1];
  byId("centre").value = format(centre, 6);
  byId("width").value = format(width, 4);
  showWindow();
}

function showRemoved() {
  const levels = levelMap(view), top = percentile(levels, 0.99) || view.step;
  paintValues("removed", 0, 4 * top);
  byId("removed-scale").textContent = `Before minus after; black to white is ±${format(2 * top)}${unit}.`;
  paint("levels", (pixel, c) => {
    const at = Math.min(levels[pixel] / top, 0.9999) * (RAMP.length - 1), stop = Math.floor(at) || 0;
    return RAMP[stop][c] + (at - stop) * (RAMP[stop + 1][c] - RAMP[stop][c]);
  });
  byId("level-top").textContent = format(top) + unit;
}

function showSpectrum() {
  const noise = measureNoise(view, data.hounsfield), size = data.spacing || 1;
  const scaled = side => noise?.[side].spectrum.map(([f, power]) => [f / size, power * size ** 2]) ?? [];
  drawPlot(byId("spectrum"), { before: scaled("before"), after: scaled("after") },
    `cycles per ${data.spacing ? "mm" : "pixel"}`,
    `power${data.spacing && unit ? " (HU² mm²)" : ""}`);
  byId("spectrum-note").textContent = noise
    ? `From the ${noise.count} flattest patches of ${noise.side} × ${noise.side} pixels in this view, ` +
      `less a quadratic trend. Their standard deviation goes from ${format(noise.before.deviation)} to ` +
      `${format(noise.after.deviation)}${unit}, any true texture included.`
    : "This view has no flat, denoised patch at full resolution to measure.";
}

function describeView() {
  const parts = data.slices > 1 ? [`slice ${view.slice + 1} of ${data.slices}`] : [];
  if (view.bin > 1) parts.push(`overview, reduced ${view.bin} times (which hides noise)`);
  else if (view.height < data.height || view.width < data.width)
    parts.push(`central ${view.height} × ${view.width} pixels`);
  return parts.join(", ");
}

function showView() {
  view = decodeView(data.views[byId("slice").value], data.channels);
  byId("slice-label").textContent = describeView();
  for (const frame of frames) {
    frame.style.aspectRatio = clamp(view.width / view.height, 0.75, 3);
    frame.classList.toggle("coarse", Math.max(view.width, view.height) < 200);
  }
  showRemoved();
  showSpectrum();
}

function showZoom() {
  const scale = zoom();
  for (const axis of ["x", "y"]) focus[axis] = clamp(focus[axis], 0.5 / scale, 1 - 0.5 / scale);
  const shift = share => `${100 * (0.5 - share * scale)}%`;
  for (const canvas of document.querySelectorAll("canvas"))
    canvas.style.transform = `translate(${shift(focus.x)}, ${shift(focus.y)}) scale(${scale})`;
  for (const frame of frames) frame.classList.toggle("zoomed", scale > 1);
  byId("zoom-label").textContent = `${format(scale, 2)}×`;
}

function showSplit() {
  byId("before-side").style.clipPath = `inset(0 ${100 - byId("split").value}% 0 0)`;
  byId("divider").style.left = `${byId("split").value}%`;
}

function showPixel(frame, event) {
  const box = frame.querySelector("canvas").getBoundingClientRect();
  const scale = Math.min(box.width / view.width, box.height / view.height);
  const x = Math.floor((event.clientX - box.left - box.width / 2) / scale + view.width / 2);
  const y = Math.floor((event.clientY - box.top - box.height / 2) / scale + view.height / 2);
  if (x < 0 || y < 0 || x >= view.width || y >= view.height) return;
  const at = (y * view.width + x) * view.channels;
  const decimals = clamp(-Math.ceil(Math.log10(view.step)), 0, 20);
  const read = values => Array.from(values.subarray(at, at + view.channels), v => v.toFixed(decimals));
  byId("readout").textContent = `Row ${view.top + y * view.bin}, column ${view.left + x * view.bin}: ` +
    `${read(view.before).join(", ")} before, ${read(view.after).join(", ")} after.`;
}

function onPointerMove(event) {
  const frame = event.currentTarget;
  if (event.buttons && zoom() > 1) {
    focus.x -= event.movementX / frame.clientWidth / zoom();
    focus.y -= event.movementY / frame.clientHeight / zoom();
    showZoom();
  } else if (event.buttons && frame === frames[0]) {
    byId("split").value = 100 * (event.clientX - frame.getBoundingClientRect().left) / frame.clientWidth;
    showSplit();
  }
  showPixel(frame, event);
}

function addRow(table, cells, tag = "td") {
  const row = table.insertRow();
  for (const text of cells) row.appendChild(document.createElement(tag)).textContent = text;
}

// An inverse problem's result should differ from its input by more than noise.
function describeInverse(command) {
  const figure = id => byId(id).closest("figure");
  const before = command === "reconstruct" ? "filtered back-projection" : "the input";
  figure("after").querySelector("h2").textContent = `Before (${before}) and after`;
  figure("removed").querySelector("h2").textContent = "What changed";
  byId("removed-scale").nextSibling.remove();
  figure("levels").hidden = figure("spectrum").hidden = figure("shifts").hidden = true;
}

function showSummary() {
  const { record } = data, shape = record.shape.join(" × ");
  byId("name").textContent = data.name;
  document.title = `${data.name} – deepprior`;
  const part = record.fits ? ` This page shows the largest of ${record.fits.length} volumes.` : "";
  const denoised = record.command === "denoise";
  if (!denoised) describeInverse(record.command);
  byId("summary").textContent = `${shape} pixels, ${denoised ? "denoised" : "restored"} by the method ${record.method} in ` +
    `${format(record.seconds)} s. The noise's typical deviation was ${format(record.sigma)}${unit}.${part}`;
  Object.assign(byId("note"), { textContent: record.note ?? "", hidden: !record.note });
  const options = Object.entries(record.options).map(pair => `--${pair.join(" ")}`).join(" ");
  for (const [key, value] of Object.entries({ ...record, shape, options: options || "defaults" }))
    if (key !== "fits" && key !== "note")
      addRow(byId("record"), [key, Number.isInteger(value) ? value : format(value, 5)]);
  addRow(byId("shifts"), [unit, "mean", "shift", "removed"], "th");
  const decimals = clamp(2 - Math.floor(Math.log10(data.shifts[0]?.removed ?? 1)), 0, 20);
  for (const { name, before, shift, removed } of data.shifts)
    addRow(byId("shifts"), [name, format(before, 4), (shift > 0 ? "+" : "") + shift.toFixed(decimals),
      removed.toFixed(decimals)]);
}

function showCurves() {
  const column = (rows, index) => rows.map(row => [row[0], row[index]]);
  const plot = (id, ...rest) => { byId(id).parentNode.hidden = !drawPlot(byId(id), ...rest); };
  const loss = column(data.curve, 1), logarithmic = loss.every(point => point[1] > 0);
  plot("loss", { loss: logarithmic ? loss.map(([step, value]) => [step, Math.log10(value)]) : loss },
    "step", logarithmic ? "log₁₀ of the loss" : "loss");
  const averaged = data.curve.some(row => row[2] !== row[3]);
  plot("psnr", { raw: column(data.curve, 2), averaged: averaged ? column(data.curve, 3) : [] }, "step", "dB");
  plot("profile", { "removed (RMS)": column(data.profile, 1), "mean shift": column(data.profile, 2) },
    "slice", unit || "value");
}

function connectControls() {
  const presets = [...data.hounsfield ? Object.keys(data.windows) : [], "auto", "full range", "custom"];
  byId("preset").append(...presets.map(name => new Option(name)));
  byId("preset").oninput = choosePreset;
  byId("centre").oninput = byId("width").oninput = () => {
    byId("preset").value = "custom";
    showWindow();
  };
  byId("picker").hidden = data.views.length === 1;
  byId("slice").max = data.views.length - 1;
  byId("slice").value = Math.floor(data.views.length / 2);
  byId("slice").oninput = () => { showView(); showWindow(); };
  byId("zoom").oninput = showZoom;
  byId("split").oninput = showSplit;
  for (const frame of frames) frame.onpointermove = onPointerMove;
  byId("ramp").style.background = `linear-gradient(to right, ${RAMP.map(stop => `rgb(${stop})`)})`;
}

showSummary();
showCurves();
connectControls();
showView();
choosePreset();
showZoom();
showSplit();
