// The viewer of every slice and frame. viewer.py describes its data. Until it is ready, the page shows the mosaic.
const viewer = document.querySelector(".viewer");
const data = JSON.parse(viewer.dataset.images);
const part = (name) => viewer.querySelector(`.${name}`);
const stage = part("stage"), slider = part("frame"), thumbs = [...part("thumbs").children];
const frames = data.frames.length, [rows, columns] = data.grid;
const state = { slice: data.first, frame: data.ed, playing: false, contours: true, enlarged: false };
const pictures = [], outlines = [];
let labels, started;

// Marching squares on the smoothed mask. Each voxel's centre stays on its own side, so no island or hole is hidden.
function outline(image, members) {
  const width = columns + 4, mask = new Uint8Array(width * (rows + 4)), path = new Path2D();
  for (let y = 0, at = image * rows * columns; y < rows; y++)
    for (let x = 0; x < columns; x++) mask[(y + 2) * width + x + 2] = (members >> labels[at++]) & 1;
  const three = (at) => mask[at - 1] + mask[at] + mask[at + 1];
  const height = (at) => {
    const mean = (three(at - width) + three(at) + three(at + width)) / 9 - 0.5;
    return mask[at] ? Math.max(mean, 0.03) : Math.min(mean, -0.03);
  };
  const corners = [[0, 0], [1, 0], [1, 1], [0, 1], [0, 0]];
  for (let y = 1; y <= rows + 1; y++)
    for (let x = 1, at = y * width + 1; x <= columns + 1; x++, at++) {
      if ((mask[at] + mask[at + 1] + mask[at + width] + mask[at + width + 1]) % 4 === 0) continue;
      const heights = corners.map(([dx, dy]) => height(at + dy * width + dx));
      for (let edge = 0, crossed = 0; edge < 4; edge++) {
        if (heights[edge] * heights[edge + 1] > 0) continue;
        const along = heights[edge] / (heights[edge] - heights[edge + 1]);
        const [dx, dy] = corners[edge].map((from, axis) => from + along * (corners[edge + 1][axis] - from));
        path[crossed++ % 2 ? "lineTo" : "moveTo"]((x + dx - 1.5) / columns, (y + dy - 1.5) / rows);
      }
    }
  return path;
}

// The tag is painted with the image, so that a copy of the picture keeps it.
function paint(canvas, slice) {
  const image = slice * frames + state.frame, [tag, remark] = data.kinds[data.kind[image]], isLarge = canvas === stage;
  const side = (canvas.height = canvas.width), pen = canvas.getContext("2d");
  const size = Math.min((isLarge ? 14 : 11) * devicePixelRatio, side / 10);
  pen.fillRect(0, 0, side, side);
  pen.imageSmoothingQuality = isLarge ? "high" : "low";
  if (pictures[image]) pen.drawImage(pictures[image], 0, 0, side, side);
  if (state.contours) {
    outlines[image] ??= data.contours.map(([members]) => outline(image, members));
    pen.scale(side, side);
    pen.lineWidth = ((isLarge ? 1.7 : 1) * devicePixelRatio) / side;
    pen.lineCap = "round";
    outlines[image].forEach((path, index) => ((pen.strokeStyle = data.contours[index][1]), pen.stroke(path)));
    pen.resetTransform();
  }
  pen.font = `600 ${size}px system-ui, sans-serif`;
  pen.textBaseline = "top";
  function write(text, x, y, isMarked) {
    const [width, height] = [pen.measureText(text).width + 0.7 * size, 1.4 * size];
    const [left, top] = [[x, width], [y, height]].map(([at, long]) => Math.max(0, Math.min(at * side - long / 2, side - long)));
    pen.fillStyle = isMarked ? "#ffd66e" : "#101010b0";
    pen.fillRect(left, top, width, height);
    pen.fillStyle = isMarked ? "#101010" : "#fff";
    pen.fillText(text, left + 0.35 * size, top + 0.24 * size);
  }
  if (isLarge) for (const [wall, [x, y]] of Object.entries(data.walls)) write(wall, x, y);
  write(isLarge ? `Slice ${slice}` : slice, 0, 0);
  write(tag, 0, 1, tag !== "ACQUIRED");
  if (remark.startsWith("Suspect")) write(isLarge ? "SUSPECT" : "?", 1, 0, true);
  if (isLarge) part("remark").textContent = `Slice ${slice}, ${data.frames[state.frame].replace("F", "f")}: ${tag.toLowerCase()}. ${remark}`;
}

function show(changes) {
  Object.assign(state, changes);
  viewer.classList.toggle("enlarged", state.enlarged);
  const canvases = [stage, ...thumbs.map((thumb) => thumb.firstElementChild)];
  const widths = canvases.map((canvas) => Math.round(canvas.clientWidth * devicePixelRatio));
  canvases.forEach((canvas, index) => {
    if (!widths[index]) return;
    canvas.width = widths[index];
    paint(canvas, index ? index - 1 : state.slice);
  });
  thumbs.forEach((thumb, slice) => thumb.setAttribute("aria-pressed", slice === state.slice));
  for (const name of ["contours", "enlarged"]) part(`is-${name}`).setAttribute("aria-pressed", state[name]);
  part("play").textContent = state.playing ? "Pause" : "Play";
  part("name").textContent = data.frames[(slider.value = state.frame)];
  for (const cursor of document.querySelectorAll(".cursor"))
    cursor.setAttribute("transform", `translate(${cursor.dataset.step * state.frame})`);
}

function beat(now) {
  if (!state.playing) return (started = undefined);
  started ??= now - ((state.frame + 0.5) * data.cycleMs) / frames;
  const frame = Math.floor(((now - started) / data.cycleMs) * frames) % frames;
  if (frame !== state.frame) show({ frame });
  requestAnimationFrame(beat);
}

const stopAt = (frame) => show({ frame: (frame + frames) % frames, playing: false });
const keys = {
  " ": () => (show({ playing: !state.playing }), started === undefined && requestAnimationFrame(beat)),
  d: () => stopAt(data.ed),
  s: () => stopAt(data.es),
  c: () => show({ contours: !state.contours }),
  z: () => (show({ enlarged: !state.enlarged }), viewer.focus({ preventScroll: true })),
  escape: () => show({ enlarged: false }),
  arrowleft: () => stopAt(state.frame - 1),
  arrowright: () => stopAt(state.frame + 1),
  arrowup: () => show({ slice: Math.max(state.slice - 1, 0) }),
  arrowdown: () => show({ slice: Math.min(state.slice + 1, thumbs.length - 1) }),
};

async function start() {
  const bytes = Uint8Array.from(atob(data.labels), (letter) => letter.charCodeAt(0));
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
  labels = new Uint8Array(await new Response(stream).arrayBuffer());
  const load = (src, image) =>
    src && new Promise((onload, onerror) => (pictures[image] = Object.assign(new Image(), { onload, onerror, src })));
  await Promise.all(data.pictures.map(load));

  for (const button of viewer.querySelectorAll("[data-key]")) button.onclick = keys[button.dataset.key];
  thumbs.forEach((thumb, slice) => (thumb.onclick = () => show({ slice })));
  for (const link of document.querySelectorAll(".link"))
    link.onclick = () => {
      show({ slice: +(link.dataset.slice ?? state.slice), frame: +link.dataset.frame, playing: false });
      viewer.focus({ preventScroll: true });
      viewer.scrollIntoView({ block: "nearest" });
    };
  stage.onclick = keys.z;
  slider.oninput = () => stopAt(slider.valueAsNumber);
  onkeydown = (event) => {
    const key = event.key.toLowerCase();
    // Elsewhere these keys scroll the page, and on a button the space bar presses it.
    if (/^( |arrowup|arrowdown)$/.test(key) && !viewer.contains(event.target)) return;
    if (!keys[key] || event.ctrlKey || event.metaKey || event.altKey || (key === " " && event.target.matches("button"))) return;
    event.preventDefault();
    keys[key]();
  };
  onresize = onafterprint = () => show();
  document.body.classList.add("live");
  matchMedia("(prefers-reduced-motion: reduce)").matches ? show() : keys[" "]();
}

start();
