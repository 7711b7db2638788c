// Measurements on one view: its pixels, the level of what was removed, and noise spectra.
const MISSING = 65535;

function decodeView(view, channels) {
  const bytes = atob(view.levels), count = view.height * view.width * channels;
  const values = new Float32Array(2 * count);
  for (let i = 0; i < values.length; i++) {
    const level = bytes.charCodeAt(2 * i) << 8 | bytes.charCodeAt(2 * i + 1);
    values[i] = level === MISSING ? NaN : view.low + level * view.step;
  }
  const before = values.subarray(0, count), after = values.subarray(count);
  return { ...view, channels, before, after, removed: before.map((value, i) => value - after[i]) };
}

// Of the finite values, from a sample of them.
function percentile(values, share) {
  const stride = 2 * Math.floor(values.length / 100000) + 1;
  const sample = values.filter((value, i) => i % stride === 0 && Number.isFinite(value)).sort();
  return sample[Math.round(share * (sample.length - 1))] ?? 0;
}

function boxSums(values, height, width, radius) {
  const pass = (source, lines, length, lineStep, step) => {
    const sums = new Float32Array(source.length);
    for (let line = 0; line < lines; line++)
      for (let i = 0; i < length; i++) {
        let sum = 0;
        for (let j = Math.max(i - radius, 0); j <= Math.min(i + radius, length - 1); j++)
          sum += source[line * lineStep + j * step];
        sums[line * lineStep + i * step] = sum;
      }
    return sums;
  };
  return pass(pass(values, height, width, width, 1), width, height, 1, width);
}

function levelMap({ height, width, channels, removed }) {
  const squares = new Float32Array(height * width), counts = new Float32Array(height * width);
  removed.forEach((value, i) => {
    if (!Number.isFinite(value)) return;
    squares[Math.floor(i / channels)] += value * value;
    counts[Math.floor(i / channels)]++;
  });
  const [sums, weights] = [squares, counts].map(plane => boxSums(plane, height, width, 7));
  return sums.map((sum, i) => counts[i] ? Math.sqrt(sum / weights[i]) : NaN);
}

const mean = values => values.reduce((sum, value) => sum + value, 0) / values.length;

function deviation(values) {
  const centre = mean(values);
  return Math.sqrt(mean(values.map(value => (value - centre) ** 2)));
}

function cutPatch(view, values, { top, left, channel }, side) {
  const patch = new Float64Array(side * side);
  for (let y = 0; y < side; y++)
    for (let x = 0; x < side; x++)
      patch[y * side + x] = values[((top + y) * view.width + left + x) * view.channels + channel];
  return patch;
}

// The flattest tenth of the patches from which something was removed; in CT, not in the air.
function flatPatches(view, side, hounsfield) {
  const patches = [];
  for (let top = 0; top + side <= view.height; top += side / 2)
    for (let left = 0; left + side <= view.width; left += side / 2)
      for (let channel = 0; channel < view.channels; channel++) {
        const place = { top, left, channel };
        const removed = cutPatch(view, view.removed, place, side);
        const after = cutPatch(view, view.after, place, side), spread = deviation(after);
        if (Number.isFinite(spread) && mean(removed.map(value => value !== 0)) > 0.5)
          patches.push({ ...place, spread, air: hounsfield && mean(after) < -500 });
      }
  const solid = patches.filter(patch => !patch.air), chosen = solid.length ? solid : patches;
  return chosen.sort((a, b) => a.spread - b.spread).slice(0, Math.min(chosen.length / 10 + 1, 200));
}

// Subtracts the best quadratic surface, term by term in polynomials that are orthogonal on the grid.
function detrend(patch, side) {
  const polynomial = (degree, index) =>
    [1, index - (side - 1) / 2, (index - (side - 1) / 2) ** 2 - (side * side - 1) / 12][degree];
  for (const [across, down] of [[0, 0], [1, 0], [0, 1], [2, 0], [1, 1], [0, 2]]) {
    const term = patch.map((_, i) => polynomial(across, i % side) * polynomial(down, Math.floor(i / side)));
    const weight = mean(term.map((t, i) => t * patch[i])) / mean(term.map(t => t * t));
    patch = patch.map((value, i) => value - weight * term[i]);
  }
  return patch;
}

// The discrete Fourier transform of each row, transposed: twice is the 2-D transform.
function transformRows([real, imaginary], side) {
  const turns = Array.from({ length: side }, (_, k) => -2 * Math.PI * k / side);
  const cos = turns.map(Math.cos), sin = turns.map(Math.sin);
  const result = [new Float64Array(side * side), new Float64Array(side * side)];
  for (let row = 0; row < side; row++)
    for (let k = 0; k < side; k++)
      for (let x = 0; x < side; x++) {
        const a = real[row * side + x], b = imaginary[row * side + x], turn = k * x % side;
        result[0][k * side + row] += a * cos[turn] - b * sin[turn];
        result[1][k * side + row] += a * sin[turn] + b * cos[turn];
      }
  return result;
}

// [cycles per pixel, power] in rings. White noise of deviation s gives s squared throughout.
// The two lowest rings are left out, as detrending takes power from them.
function powerSpectrum(patches, side) {
  const rings = Array.from({ length: side / 2 + 1 }, () => []);
  const fold = index => Math.min(index, side - index);
  for (const patch of patches) {
    const rows = transformRows([patch, new Float64Array(side * side)], side);
    const [real, imaginary] = transformRows(rows, side);
    real.forEach((a, i) => {
      const ring = Math.round(Math.hypot(fold(i % side), fold(Math.floor(i / side))));
      rings[ring]?.push((a * a + imaginary[i] ** 2) / (side * side));
    });
  }
  return rings.map((powers, ring) => [ring / side, mean(powers)]).slice(2);
}

function measureNoise(view, hounsfield) {
  const side = Math.min(view.height, view.width) >= 256 ? 32 : 16;
  const places = view.bin > 1 ? [] : flatPatches(view, side, hounsfield);
  if (!places.length) return null;
  const [before, after] = [view.before, view.after].map(values => {
    const patches = places.map(place => detrend(cutPatch(view, values, place, side), side));
    const variance = mean(patches.map(patch => deviation(patch) ** 2));
    return { spectrum: powerSpectrum(patches, side), deviation: Math.sqrt(variance) };
  });
  return { before, after, side, count: places.length };
}
