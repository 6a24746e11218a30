// Work on the pool: start a reconstruction or a check, follow it, cancel it, and show its result.
import { call, getFrame, post } from "../api.js";
import { button, card, h, offer, reporting, write } from "../dom.js";
import { every, paced } from "../state.js";
import { jobTitle, number } from "../words.js";

const CHECK = "check";
const isActive = (job) => ["queued", "running"].includes(job.state);

function stageOf(job, workers) {
  if (job.state === "queued" && workers === 0) return "waiting: no job worker is running";
  return job.error || (job.state === "running" && job.stage) || job.state;
}

/** How well a finished job's volume fits the readings, for each wavelength. */
function fitOf({ fits = [], wavelengths = [] }) {
  const misfit = (residual) => `misfit ${number(residual, 2)}× the noise`;
  return [
    ...fits.map((fit) => `${fit.wavelength_nm} nm: ${misfit(fit.residuals.at(-1))}; ${fit.stop}`),
    ...wavelengths.map(
      (fit) =>
        `${fit.wavelength_nm} nm: ${misfit(fit.residual)}; uniform tissue, ${number(fit.uniform_residual, 2)}×`,
    ),
  ].join("\n");
}

function createRow(state, refresh, signal) {
  let job;
  const [name, stage, fit] = [h("b"), h("small"), h("p.soft.notes")];
  const bar = h("progress", { max: 1, "aria-label": "Progress" });
  const cancel = reporting(() => post(`/jobs/${job.id}/cancel`).then(refresh));
  const reveal = reporting(async () => {
    const query = { quantity: "chromophores" };
    const frame = await getFrame(`/reconstructions/${job.id}/volume`, { query, signal });
    state.set({ second: { job, frame } });
  });
  const shown = () => state.second?.job.id === job.id;
  const act = () => (isActive(job) ? cancel() : shown() ? state.set({ second: null }) : reveal());
  const action = button("", act, { class: "quiet" });
  function draw(next) {
    const hasImage = next.state === "done" && next.kind !== CHECK;
    const finished = hasImage && job && isActive(job);
    job = next;
    write(name, job.kind === CHECK ? jobTitle({ ...job, method: "check" }) : jobTitle(job));
    write(stage, stageOf(job, state.jobWorkers));
    write(fit, job.result && (shown() || !hasImage) ? fitOf(job.result) : "");
    stage.className = job.error ? "problem" : "";
    bar.hidden = !isActive(job);
    bar.value = job.progress ?? 0;
    action.hidden = !isActive(job) && !hasImage;
    action.classList.toggle("writes", isActive(job));
    write(action, isActive(job) ? "Cancel" : shown() ? "Hide" : "Show");
    if (finished) reveal();
  }
  return { element: h("li", {}, h("div", {}, name, stage), action, bar, fit), draw };
}

export function createJobs(state, signal) {
  const path = `/scans/${state.scan.id}`;
  const list = h("ul.jobs");
  const rows = new Map();
  let jobs = [];

  function draw() {
    for (const job of jobs) {
      if (!rows.has(job.id)) {
        rows.set(job.id, createRow(state, refresh, signal));
        list.prepend(rows.get(job.id).element);
      }
      rows.get(job.id).draw(job);
    }
    list.hidden = !jobs.length;
  }
  async function fetchJobs() {
    if (!["well", "stale", "workerless"].includes(state.health)) return;
    const found = await call("/jobs", { query: { scan_id: state.scan.id }, signal }).catch(
      () => jobs,
    );
    jobs = found.toSorted((a, b) => a.submitted_at - b.submitted_at);
    draw();
  }
  const refresh = paced(fetchJobs, 100, signal);
  let tick = 0;
  every(400, () => (jobs.some(isActive) || ++tick % 6 === 0) && refresh(), signal);
  refresh();
  state.watch(["second", "jobWorkers"], draw);

  const method = h("select", { "aria-label": "Method" });
  const choices = (names) => names.filter((name) => name !== "live").map((name) => [name, name]);
  call("/methods", { signal })
    .catch(() => ["fem"])
    .then((names) => offer(method, choices(names), "fem"));
  const submitting = (route, body) =>
    reporting(async () => {
      jobs = [...jobs, await post(`${path}/${route}`, body())];
      draw();
    });
  const start = button(
    "Reconstruct",
    submitting("reconstructions", () => ({ method: method.value })),
  );
  const check = button(
    "Check",
    submitting("volume-checks", () => ({ volume: "live" })),
    {
      title: "Simulate the live image, and see how well it explains the readings",
    },
  );
  state.watch(["scan", "refused"], ({ scan, refused }) => {
    start.disabled = !scan.last_seq;
    check.disabled = !scan.last_seq || refused;
  });
  return card("Confirm or compare", h(".group.fill.writes", {}, method, start, check), list);
}
