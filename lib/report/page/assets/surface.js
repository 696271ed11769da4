// Draws surfaces of maps by casting rays. It uses no WebGL, which remote desktops often lack.
const BLOCK = 4;

// A cube of values, x fastest. Each block of voxels knows the highest value within a block's width
// of it, so that rays stride through the solvent.
function makeVolume(values, side) {
  const n = Math.ceil(side / BLOCK);
  let highest = new Float32Array(n * n * n);
  for (let z = 0, i = 0; z < side; z++)
    for (let y = 0; y < side; y++)
      for (let x = 0; x < side; x++, i++) {
        const block = (((z / BLOCK) | 0) * n + ((y / BLOCK) | 0)) * n + ((x / BLOCK) | 0);
        if (values[i] > highest[block]) highest[block] = values[i];
      }
  for (const step of [1, n, n * n])
    highest = highest.map((own, i, old) => Math.max(own, old[i - step] || 0, old[i + step] || 0));
  return { values, side, highest, n };
}

// The element has the map as a grey picture of its sections, one below the other.
async function loadVolume(element) {
  const image = new Image();
  await new Promise(loaded => Object.assign(image, { onload: loaded, src: element.dataset.src }));
  const { width, height } = image;
  const context = Object.assign(document.createElement("canvas"), { width, height }).getContext("2d");
  context.drawImage(image, 0, 0);
  const pixels = context.getImageData(0, 0, width, height).data;
  const values = new Float32Array(width * height), unit = element.dataset.top / 255;
  for (let i = 0; i < values.length; i++) values[i] = pixels[4 * i] * unit;
  return makeVolume(values, width);
}

function valueAt({ values, side }, x, y, z) {
  const last = side - 1.001;
  x = x < 0 ? 0 : x > last ? last : x;
  y = y < 0 ? 0 : y > last ? last : y;
  z = z < 0 ? 0 : z > last ? last : z;
  const i = ((z | 0) * side + (y | 0)) * side + (x | 0), j = i + side * side;
  const u = x - (x | 0), v = y - (y | 0), w = z - (z | 0);
  const a = values[i] + u * (values[i + 1] - values[i]);
  const b = values[i + side] + u * (values[i + side + 1] - values[i + side]);
  const c = values[j] + u * (values[j + 1] - values[j]);
  const d = values[j + side] + u * (values[j + side + 1] - values[j + side]);
  return (1 - w) * (a + v * (b - a)) + w * (c + v * (d - c));
}

// The distance along a ray, from start to end, at which a layer's level is first reached.
function firstHit({ volume, level }, origin, direction, start, end) {
  const { highest, n } = volume;
  for (let t = start, before = 0, step = 0; t < end; t += step) {
    const x = origin[0] + t * direction[0], y = origin[1] + t * direction[1];
    const z = origin[2] + t * direction[2];
    const block = (((z / BLOCK) | 0) * n + ((y / BLOCK) | 0)) * n + ((x / BLOCK) | 0);
    if (highest[block] < level) {
      step = BLOCK - 1;
      continue;
    }
    const value = valueAt(volume, x, y, z);
    if (value >= level) return t - (step * (value - level)) / (value - before);
    before = value;
    step = 0.7;
  }
  return Infinity;
}

// The cosine between the surface's outward normal at a point of a ray and a direction.
function facing(volume, origin, direction, t, towards) {
  const x = origin[0] + t * direction[0], y = origin[1] + t * direction[1];
  const z = origin[2] + t * direction[2], h = 0.8;
  const a = valueAt(volume, x - h, y, z) - valueAt(volume, x + h, y, z);
  const b = valueAt(volume, x, y - h, z) - valueAt(volume, x, y + h, z);
  const c = valueAt(volume, x, y, z - h) - valueAt(volume, x, y, z + h);
  return (a * towards[0] + b * towards[1] + c * towards[2]) / (Math.sqrt(a * a + b * b + c * c) || 1);
}

// Each layer has a volume, a level and a colour, and may be glass. The axes are the map's
// directions that point right, up and at the viewer. What lies before the share `cut` of the
// depth is left out.
function drawLayers(canvas, size, layers, [right, up, front], cut) {
  canvas.width = canvas.height = size;
  const context = canvas.getContext("2d"), image = context.createImageData(size, size);
  const side = layers[0].volume.side, middle = (side - 1) / 2, pixels = image.data;
  const direction = front.map(part => -part || 1e-9), origin = [0, 0, 0];
  const lamp = front.map((part, a) => 0.8 * part + 0.48 * up[a] - 0.36 * right[a]);
  const solids = layers.filter(layer => !layer.glass), glasses = layers.filter(layer => layer.glass);
  const nearest = cut > 0 ? (cut - 0.5) * side : -side;

  function paint(at, colour, light, cover) {
    const behind = (pixels[at + 3] / 255) * (1 - cover), sum = cover + behind;
    for (let c = 0; c < 3; c++)
      pixels[at + c] = (colour[c] * light * cover + pixels[at + c] * behind) / sum;
    pixels[at + 3] = 255 * sum;
  }

  for (let row = 0, at = 0; row < size; row++)
    for (let column = 0; column < size; column++, at += 4) {
      const u = ((column + 0.5) / size - 0.5) * side, v = (0.5 - (row + 0.5) / size) * side;
      let start = nearest, end = side, seen = null;
      for (let a = 0; a < 3; a++) {
        origin[a] = middle + u * right[a] + v * up[a];
        const centre = (middle - origin[a]) / direction[a], reach = middle / Math.abs(direction[a]);
        start = Math.max(start, centre - reach);
        end = Math.min(end, centre + reach);
      }
      for (const layer of solids) {
        const t = firstHit(layer, origin, direction, start, end);
        if (t < end) (end = t), (seen = layer);
      }
      if (seen && end === start) {
        const value = valueAt(seen.volume, ...origin.map((part, a) => part + end * direction[a]));
        paint(at, seen.colour, 1.5 - (0.85 * seen.level) / value, 1);
      } else if (seen) {
        const lit = Math.max(facing(seen.volume, origin, direction, end, lamp), 0);
        paint(at, seen.colour, (0.25 + 0.75 * lit) * (0.88 - (0.8 * end) / side), 1);
      }
      for (const layer of glasses) {
        const t = firstHit(layer, origin, direction, start, end);
        if (t === Infinity) continue;
        const rim = t === start ? 0 : 1 - Math.abs(facing(layer.volume, origin, direction, t, front));
        paint(at, layer.colour, 1, 0.12 + 0.6 * rim * rim);
      }
    }
  context.putImageData(image, 0, 0);
}
