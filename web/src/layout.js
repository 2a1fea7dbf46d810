// Places a graph so that distances on the page follow distances along its links (stress majorisation).
// It uses no randomness, so a network looks the same on every visit and to everyone who is sent its link.

/** @typedef {{ x: number, y: number }} Place */

const ROUNDS = 80;
const POWER_ITERATIONS = 40;

/**
 * @param {number} size how many vertices
 * @param {number[][]} links each is two vertices and a length
 * @param {number} aspect the width of the page over its height
 * @returns {Place[]} in units of link length
 */
export function layout(size, links, aspect) {
  const distance = shortestPaths(size, links);
  const vertices = [...distance.keys()];
  const firsts = vertices.filter((i) => distance[i].findIndex(Number.isFinite) === i);
  const parts = firsts.map((first) => vertices.filter((i) => Number.isFinite(distance[first][i])));
  const shapes = parts.map((part) => {
    const places = settle(part.map((i) => part.map((j) => distance[i][j])));
    return aspect < 1 ? places.map(({ x, y }) => ({ x: y, y: x })) : places;
  });
  /** @type {Place[]} */
  const places = [];
  shelve(shapes, aspect).forEach((shape, p) => shape.forEach((place, i) => (places[parts[p][i]] = place)));
  return places;
}

/**
 * Floyd–Warshall. A drawing holds too few vertices for its cost to matter.
 * @param {number} size
 * @param {number[][]} links
 */
function shortestPaths(size, links) {
  const distance = Array.from({ length: size }, (_, i) => new Float64Array(size).fill(Infinity).fill(0, i, i + 1));
  for (const [i, j, length] of links) distance[i][j] = distance[j][i] = length;
  distance.forEach((via, k) => {
    for (const from of distance) {
      for (let j = 0; j < size; j++) from[j] = Math.min(from[j], from[k] + via[j]);
    }
  });
  return distance;
}

/**
 * Moves each vertex in turn to where the others would have it, the near ones counting most.
 * @param {number[][]} distance
 */
function settle(distance) {
  const places = principalAxes(distance);
  for (let round = 0; round < ROUNDS && places.length > 1; round++) {
    places.forEach((place, i) => {
      let [x, y, total] = [0, 0, 0];
      places.forEach((other, j) => {
        if (i === j) return;
        const [dx, dy, weight] = [place.x - other.x, place.y - other.y, distance[i][j] ** -2];
        const stretch = distance[i][j] / (Math.sqrt(dx * dx + dy * dy) || 1);
        x += weight * (other.x + dx * stretch);
        y += weight * (other.y + dy * stretch);
        total += weight;
      });
      places[i] = { x: x / total, y: y / total };
    });
  }
  return places;
}

/**
 * Classical scaling: a start with no folds, and with the graph's length along x.
 * @param {number[][]} distance
 * @returns {Place[]}
 */
function principalAxes(distance) {
  const dot = (/** @type {number[]} */ a, /** @type {number[]} */ b) => a.reduce((sum, v, i) => sum + v * b[i], 0);
  const centred = (/** @type {number[]} */ vector) => {
    const mean = vector.reduce((sum, v) => sum + v) / vector.length;
    return vector.map((v) => v - mean);
  };
  const squares = distance.map((row) => row.map((d) => (-d * d) / 2));
  const axis = (/** @type {number[]} */ start, /** @type {number[]} */ apart) => {
    let [vector, length] = [start, 1];
    for (let i = 0; i < POWER_ITERATIONS; i++) {
      const image = centred(squares.map((row) => dot(row, vector)));
      const along = dot(image, apart) / (dot(apart, apart) || 1);
      const rest = image.map((v, j) => v - along * apart[j]);
      length = Math.sqrt(dot(rest, rest));
      vector = rest.map((v) => v / (length || 1));
    }
    return vector.map((v) => v * Math.sqrt(length));
  };
  const xs = axis(
    centred(distance.map((_, i) => i)),
    distance.map(() => 0),
  );
  const ys = axis(centred(distance.map((_, i) => Math.sin(i))), xs);
  // Vertices with the same neighbours start at one spot, and need a nudge to part.
  return xs.map((x, i) => ({ x: x + Math.cos(i) / 1000, y: ys[i] + Math.sin(i) / 1000 }));
}

/** @param {Place[]} places */
export function bounds(places) {
  const [xs, ys] = [places.map(({ x }) => x), places.map(({ y }) => y)];
  const [left, top] = [Math.min(...xs), Math.min(...ys)];
  return { left, top, width: Math.max(...xs) - left, height: Math.max(...ys) - top };
}

/**
 * Sets the unconnected parts side by side in rows.
 * @param {Place[][]} shapes
 * @param {number} aspect
 */
function shelve(shapes, aspect) {
  const boxes = shapes.map(bounds);
  const area = boxes.reduce((sum, { width, height }) => sum + (width + 1) * (height + 1), 0);
  const shelf = Math.ceil(Math.sqrt(area * aspect));
  let [left, top, bottom] = [0, 0, 0];
  return shapes.map((shape, i) => {
    const box = boxes[i];
    if (left > 0 && left + box.width + 1 > shelf) [left, top] = [0, bottom];
    const moved = shape.map(({ x, y }) => ({ x: x - box.left + left, y: y - box.top + top }));
    left += box.width + 1;
    bottom = Math.max(bottom, top + box.height + 1);
    return moved;
  });
}
