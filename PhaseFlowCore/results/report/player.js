// The style sheet makes the slices beat. This only adds a way to stop them and to step through the frames.
const player = document.querySelector(".player");
const [button, slider, output] = player.children;
const names = output.dataset.names.split("|");
const frameMs = (1000 * parseFloat(getComputedStyle(player).getPropertyValue("--cycle"))) / names.length;
let playing;

function follow() {
  if (!playing) return;
  slider.value = Math.floor((document.getAnimations()[0]?.currentTime ?? 0) / frameMs) % names.length;
  output.textContent = names[slider.value];
  requestAnimationFrame(follow);
}

// From the slider's frame, so that the slices, their tags and the chart's cursor stay together.
function play(on) {
  playing = on;
  button.textContent = on ? "Pause" : "Play";
  output.textContent = names[slider.value];
  for (const animation of document.getAnimations()) {
    animation.pause();
    animation.currentTime = (slider.valueAsNumber + 0.5) * frameMs;
    if (on) animation.play();
  }
  follow();
}

button.onclick = () => play(!playing);
slider.oninput = () => play(false);
onafterprint = () => playing || play(false);
player.hidden = false;
play(!matchMedia("(prefers-reduced-motion: reduce)").matches);
