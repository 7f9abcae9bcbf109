// Let a mouse, a finger or the arrow keys move one of a chart's points.

const GRAB_RADIUS = 18;
const KEY_MOVES = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const PIXELS_FOR_A_KEY = 6;

/**
 * `pick(index)` is told which of `points()` is meant, `held()` says where that one is, and
 * `move(point)` is followed in the end by `release()`. A finger must tap a point before it can drag
 * it, so that a swipe scrolls the page wherever it starts. The result says if one has been tapped.
 */
export function allowDragging(chart, { points, pick, held, move, release }) {
  const { canvas } = chart;
  const finger = { hasTapped: false };
  let isDragging = false;

  function nearest(candidates, pointer) {
    if (!chart.ranges) return -1;
    const [left, top] = chart.pixelOf(pointer);
    const distances = candidates
      .map((point) => chart.toPixel(point))
      .map(([x, y]) => Math.hypot(x - left, y - top));
    const least = Math.min(...distances);
    return least <= GRAB_RADIUS ? distances.indexOf(least) : -1;
  }

  canvas.addEventListener("pointerdown", (event) => {
    if (event.pointerType === "touch") {
      isDragging = finger.hasTapped && nearest([held()], event) === 0;
    } else {
      const index = nearest(points(), event);
      isDragging = index >= 0;
      if (isDragging) pick(index);
    }
    if (isDragging) canvas.setPointerCapture(event.pointerId);
  });
  const holdThePage = (event) => isDragging && event.preventDefault();
  canvas.addEventListener("touchstart", holdThePage, { passive: false });
  canvas.addEventListener("pointermove", (event) => {
    if (isDragging) move(chart.fromPixel(chart.pixelOf(event)));
    else canvas.style.cursor = nearest(points(), event) < 0 ? "" : "grab";
  });
  // A swipe ends in "pointercancel", so a finger that comes up without dragging has tapped.
  canvas.addEventListener("pointerup", (event) => {
    if (event.pointerType !== "touch") return;
    const index = isDragging ? -1 : nearest(points(), event);
    finger.hasTapped = index >= 0;
    if (finger.hasTapped) pick(index);
  });
  canvas.addEventListener("lostpointercapture", () => {
    isDragging = false;
    release();
  });
  canvas.addEventListener("keydown", (event) => {
    const direction = KEY_MOVES[event.key];
    if (!direction) return;
    event.preventDefault();
    const pixel = chart.toPixel(held()).map((p, j) => p + PIXELS_FOR_A_KEY * direction[j]);
    move(chart.fromPixel(pixel));
    release();
  });
  return finger;
}
