// Zooms each timeline, and draws its axis. The rest of the page needs no script.
for (const timeline of document.querySelectorAll(".timeline")) {
  const [slider, scroller, lanes, axis] = ["input", ".scroller", ".lanes", ".axis"].map((s) => timeline.querySelector(s));
  const total = Math.max(1, Number(timeline.dataset.ns));

  const drawAxis = () => {
    const perPixel = total / lanes.offsetWidth;
    const decade = 10 ** Math.floor(Math.log10(perPixel * 100));
    const step = [1, 2, 5, 10].map((n) => n * decade).find((n) => n >= perPixel * 100);
    const [size, unit] = [[1e9, "s"], [1e6, "ms"], [1e3, "µs"]].find(([size]) => total >= size) ?? [1, "ns"];
    const last = Math.min(total, (scroller.scrollLeft + scroller.clientWidth) * perPixel);
    axis.replaceChildren();
    for (let n = Math.floor((scroller.scrollLeft * perPixel) / step); n * step < last; n++) {
      const tick = axis.appendChild(document.createElement("span"));
      tick.style.left = `${(n * step * 100) / total}%`;
      tick.textContent = `${Number(((n * step) / size).toPrecision(9))} ${unit}`;
    }
  };
  // The moment that is `x` pixels from the left edge stays where it is.
  const zoom = (x) => {
    const moment = (scroller.scrollLeft + x) / lanes.offsetWidth;
    lanes.style.width = `${100 * 2 ** slider.value}%`;
    scroller.scrollLeft = moment * lanes.offsetWidth - x;
    drawAxis();
  };

  slider.addEventListener("input", () => zoom(scroller.clientWidth / 2));
  scroller.addEventListener("scroll", drawAxis);
  scroller.addEventListener("wheel", (event) => {
    if (!event.ctrlKey) return;
    event.preventDefault();
    slider.valueAsNumber -= Math.sign(event.deltaY) * 0.3;
    zoom(event.clientX - scroller.getBoundingClientRect().left);
  }, { passive: false });
  addEventListener("resize", drawAxis);
  zoom(0);
}
