// What a reader cannot read: whatever sticks out of the screen, is squeezed, is cut short, or overlaps.
() => {
  const root = document.querySelector('[data-testid="stMain"], main'), found = [];
  const seen = one => one.checkVisibility({visibilityProperty: true, opacityProperty: true}) && one.getClientRects().length;
  const scrolls = one => one && one !== root && (/auto|scroll/.test(getComputedStyle(one).overflowX) || scrolls(one.parentElement));
  const say = (fault, one) => found.push(`${fault}: ${one.textContent.slice(0, 50) || one.className}`);
  const all = selector => [...root.querySelectorAll(selector)].filter(seen);

  for (const one of [root, document.documentElement]) if (one.scrollWidth > one.clientWidth + 1) say("scrolls sideways", one);
  for (const one of all("p, h1, h2, h3, button, .main-svg")) {
    const {left, right, width, height} = one.getBoundingClientRect(), style = getComputedStyle(one);
    if (!scrolls(one.parentElement) && (right > innerWidth + 1 || left < -1)) say("is off the screen", one);
    const lines = height / (parseFloat(style.lineHeight) || height);
    if (one.tagName === "P" && lines > 2.5 && width < 180) say("is squeezed", one);
  }
  for (const one of all('[class*="st-key-card-"] [data-testid="stMarkdownContainer"], [class*="st-key-card-"] p')) {
    if (getComputedStyle(one).textOverflow === "ellipsis" && one.scrollWidth > one.clientWidth + 1) say("is cut short", one);
  }
  for (const plot of all(".js-plotly-plot")) {
    const frame = plot.parentElement.getBoundingClientRect(), drawn = plot.querySelector(".main-svg").getBoundingClientRect();
    if (drawn.width > frame.width + 1) say("is wider than its place", plot);
    if ([...plot.querySelectorAll(".xtick text")].some(one => one.textContent.match(/[a-z]/) && !seen(one))) say("drops a label", plot);
    const level = [...plot.querySelectorAll(".xtick text")].filter(seen).filter(one => !/rotate\((?!0)/.test(one.getAttribute("transform")));
    const boxes = level.map(one => one.getBoundingClientRect());
    if (boxes.some((box, index) => index && box.left < boxes[index - 1].right - 1)) say("has labels that overlap", plot);
  }
  return found;
}
