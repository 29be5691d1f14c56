// Figures and names, as people read them.

const isKnown = (value) => value !== null && value !== undefined;

export function number(value) {
  if (!isKnown(value)) return null;
  const digits = Math.abs(value) >= 1000 ? { maximumFractionDigits: 0 } : { maximumSignificantDigits: 4 };
  return value.toLocaleString(undefined, digits);
}

export function duration(seconds) {
  if (!isKnown(seconds)) return null;
  const whole = Math.round(seconds);
  if (whole < 10) return `${seconds.toFixed(seconds < 1 ? 2 : 1)}s`;
  if (whole < 60) return `${whole}s`;
  if (whole < 3600) return `${Math.floor(whole / 60)}m ${whole % 60}s`;
  return `${Math.floor(whole / 3600)}h ${Math.floor((whole % 3600) / 60)}m`;
}

export function bytes(amount) {
  const power = Math.max(0, Math.min(4, Math.floor(Math.log2(amount) / 10)));
  return `${(amount / 1024 ** power).toLocaleString(undefined, { maximumSignificantDigits: 3 })} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

export const share = (fraction) => `${Math.round(100 * fraction)}%`;

export function signed(percent) {
  return isKnown(percent) ? `${percent < 0 ? "−" : "+"}${Math.abs(percent).toFixed(1)}%` : null;
}

export function moment(time) {
  const parts = { month: "short", day: "numeric", hour: "numeric", minute: "2-digit" };
  return new Date(time).toLocaleString(undefined, parts);
}

export const capital = (word) => word[0].toUpperCase() + word.slice(1);

export const count = (amount, thing) => `${amount.toLocaleString()} ${thing}${amount === 1 ? "" : "s"}`;

export const short = (revision) => (/^[0-9a-f]{20,}$/.test(revision) ? revision.slice(0, 10) : revision);

const machine = ({ instance_type, cpu, cores, kernel, huge_pages }) =>
  [instance_type, cpu, cores && count(cores, "core"), kernel, huge_pages && `huge pages ${huge_pages}`].filter(Boolean).join(", ");
export const machines = (all) => all?.map(machine).join(" and ");

export const taskName = ({ task, variant }) => (variant ? `${variant}/${task}` : task);

export const testName = (test) => (test.repetition > 1 ? `${test.name} #${test.repetition}` : test.name);

export const dotted = (...parts) => parts.filter(Boolean).join(" · ");

export const seriesPlace = (name) => dotted(name.branch, taskName(name), name.test, count(name.threads, "thread"));

/** Tells whether each word of `search` is part of some facts, in either case. */
export function matcher(search) {
  const words = (search ?? "").toLowerCase().split(/\s+/).filter((word) => word !== "·");
  return (...facts) => {
    const text = dotted(...facts).toLowerCase();
    return words.every((word) => text.includes(word));
  };
}
