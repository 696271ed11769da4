// Maps that turn together, side by side or as the frames of a film. See report/page/viewer.h.
const CONTROLS = `
<label class="frame">Frame <input type="range" min="0" step="1"></label>
<button class="play">Play</button>
<label class="level">Threshold <input type="range" step="any"><output></output></label>
<label class="cut">Cut open <input type="range" min="0" max="0.8" step="0.01"></label>
<span class="sides">From <button>+z</button><button>−y</button><button>+x</button></span>
<label class="mask"><input type="checkbox">Mask</label>
<label class="base">Difference from <select><option>nothing</option></select></label>`;
const SIDES = [
  [[1, 0, 0], [0, 1, 0], [0, 0, 1]],
  [[1, 0, 0], [0, 0, 1], [0, -1, 0]],
  [[0, 1, 0], [0, 0, 1], [1, 0, 0]],
];
const DALTONS_PER_CUBIC_ANGSTROM = 0.81; // of protein

// Moves the near side of the map to the right and up, by angles in radians.
function turned(axes, rightward, upward) {
  const result = [...axes];
  [rightward, upward].forEach((angle, a) => {
    const [along, front] = [result[a], result[2]], cos = Math.cos(angle), sin = Math.sin(angle);
    result[a] = along.map((part, i) => cos * part + sin * front[i]);
    result[2] = front.map((part, i) => cos * part - sin * along[i]);
  });
  return result;
}

function drawAxes(svg, [right, up]) {
  svg.innerHTML = ["#ff8a8a", "#8fe08f", "#8ab8ff"]
    .map((colour, a) =>
      `<path d="M0 0L${17 * right[a]} ${-17 * up[a]}" stroke="${colour}" stroke-width="1.5"/>` +
      `<text x="${24 * right[a]}" y="${3 - 24 * up[a]}" fill="${colour}">${"xyz"[a]}</text>`)
    .join("");
}

function colourOf(element) {
  const parts = getComputedStyle(element).color.match(/\d+/g).slice(0, 3);
  return parts.map(part => 0.55 * part + 0.45 * 255);
}

// Where one volume is denser than another.
const excess = (a, b) => makeVolume(a.values.map((value, i) => value - b.values[i]), a.side);

async function startViewer(viewer, number) {
  const elements = all(viewer, ".volume"), maskElement = viewer.querySelector(".envelope");
  const volumes = await Promise.all(elements.map(loadVolume));
  const mask = maskElement && (await loadVolume(maskElement));
  const isFilm = "film" in viewer.dataset, usualLevel = Number(viewer.dataset.level);
  const stage = viewer.querySelector(".stage"), controls = viewer.querySelector(".controls");
  const state = Object.assign(
    { axes: turned(SIDES[1], -0.5, -0.45), level: 0, cut: 0, mask: true, base: 0, frame: 0 },
    recall("viewer" + number));
  state.frame = Math.min(state.frame, volumes.length - 1);
  const differences = new Map();
  let queued = false, refining = 0, playing = 0, coarse = 160;

  const tile = '<figure tabindex="0"><canvas></canvas><figcaption><span></span><span></span>' +
    '</figcaption><svg viewBox="-30 -30 60 60"></svg></figure>';
  stage.innerHTML = tile.repeat(isFilm ? 1 : volumes.length);
  stage.classList.toggle("many", stage.children.length > 5);
  controls.innerHTML = CONTROLS;
  const control = name => controls.querySelector("." + name);

  function layersOf(index, level) {
    const volume = volumes[index], base = volumes[state.base - 1];
    const layers = [{ volume, level, colour: colourOf(elements[index]) }];
    if (base && base !== volume) {
      if (!differences.has(index)) differences.set(index, [excess(volume, base), excess(base, volume)]);
      const [more, less] = differences.get(index);
      Object.assign(layers[0], { glass: true, colour: [190, 198, 210] });
      layers.push({ volume: more, level: 0.6 * level, colour: [255, 105, 85] });
      layers.push({ volume: less, level: 0.6 * level, colour: [85, 160, 255] });
    }
    if (mask && state.mask) layers.push({ volume: mask, level: 0.5, colour: [255, 210, 63], glass: true });
    return layers;
  }

  // The threshold's slider is logarithmic, about the usual level.
  function drawTile(place, size) {
    const index = isFilm ? state.frame : place, figure = stage.children[place];
    const level = usualLevel * 2 ** state.level, { values, side } = volumes[index];
    drawLayers(figure.firstChild, Math.round(size), layersOf(index, level), state.axes, state.cut);
    drawAxes(figure.lastChild, state.axes);
    let inside = 0;
    for (let i = 0; i < values.length; i++) if (values[i] >= level) inside++;
    const daltons = inside * (viewer.dataset.width / side) ** 3 * DALTONS_PER_CUBIC_ANGSTROM;
    const [name, mass] = all(figure, "span");
    name.textContent = elements[index].dataset.name;
    mass.textContent = viewer.dataset.width > 0 ? `${Math.round(daltons / 1000).toLocaleString("en")} kDa` : "";
    control("level").lastChild.textContent = level.toPrecision(3);
  }

  // Coarsely at once, and then finely, a map at a time, unless the reader goes on.
  function draw() {
    const count = stage.children.length;
    function refine(place) {
      if (place === count) return void (viewer.dataset.drawn = "");
      drawTile(place, Math.min(stage.children[place].firstChild.clientWidth * devicePixelRatio, 560) || 200);
      refining = setTimeout(refine, 0, place + 1);
    }
    const start = performance.now();
    for (let place = 0; place < count; place++) drawTile(place, Math.max(coarse / Math.sqrt(count), 48));
    const pace = Math.sqrt(40 / (performance.now() - start + 1)); // for 25 frames a second
    coarse = Math.min(Math.max(coarse * pace, 110), 360);
    queued = false;
    refining = setTimeout(refine, 150, 0);
  }

  function change(changes) {
    Object.assign(state, changes);
    remember("viewer" + number, state);
    delete viewer.dataset.drawn;
    clearTimeout(refining);
    if (!queued) requestAnimationFrame(draw);
    queued = true;
  }

  function offer(name, isOffered, attributes) {
    const input = control(name).querySelector("input, select");
    const property = { range: "value", checkbox: "checked" }[input.type] || "selectedIndex";
    control(name).hidden = !isOffered;
    Object.assign(input, attributes)[property] = state[name];
    input.oninput = () => {
      if (name === "base") differences.clear();
      change({ [name]: Number(input[property]) });
    };
    return input;
  }

  const top = Math.max(...elements.map(element => element.dataset.top), 2 * usualLevel);
  for (const element of elements) control("base").lastChild.add(new Option(element.dataset.name));
  offer("level", true, { min: -2.3, max: Math.log2(top / usualLevel) });
  offer("cut", true);
  offer("mask", mask);
  offer("base", volumes.length > 1 && "comparable" in viewer.dataset);
  const frame = offer("frame", isFilm, { max: volumes.length - 1 });
  control("play").hidden = !isFilm;
  control("play").onclick = () => {
    let step = 1;
    playing = playing ? clearInterval(playing) : setInterval(() => {
      if (!volumes[state.frame + step]) step = -step;
      change({ frame: (frame.value = state.frame + step) });
    }, 120);
    control("play").textContent = playing ? "Stop" : "Play";
  };
  all(control("sides"), "button").forEach((button, s) => (button.onclick = () => change({ axes: SIDES[s] })));

  let grip = null;
  stage.onpointerdown = event => stage.setPointerCapture((grip = event).pointerId);
  stage.onlostpointercapture = () => (grip = null);
  stage.onpointermove = event => {
    if (!grip) return;
    change({ axes: turned(state.axes, (event.clientX - grip.clientX) / 110, (grip.clientY - event.clientY) / 110) });
    grip = event;
  };
  stage.onkeydown = event => {
    const way = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, 1], ArrowDown: [0, -1] }[event.key];
    if (!way) return;
    event.preventDefault();
    change({ axes: turned(state.axes, (way[0] * Math.PI) / 12, (way[1] * Math.PI) / 12) });
  };
  viewer.hidden = false;
  change({});
}

all(document, ".viewer").forEach(startViewer);
