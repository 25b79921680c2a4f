// Formats values for display. An unknown one is never shown as zero.

export const NONE = "–";

export const count = (number) => number.toLocaleString("en-US");
export const plural = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
export const sum = (numbers) => numbers.reduce((total, number) => total + number, 0);
export const sentence = (text) => text[0].toUpperCase() + text.slice(1) + (/[.?]$/.test(text) ? "" : ".");

export function dollars(amount, digits = 2) {
  if (amount === null) return "Unknown";
  return `$${amount.toLocaleString("en-US", { minimumFractionDigits: digits, maximumFractionDigits: digits })}`;
}

export const rate = (hourly) => (hourly === null ? "Unknown" : `${dollars(hourly, hourly && hourly < 0.1 ? 4 : 2)}/h`);

export function spent(spend) {
  if (!spend) return NONE;
  return (spend.spent !== null && !spend.is_complete ? "≥ " : "") + dollars(spend.spent);
}

/** Formats a duration in its two largest units. */
export function duration(seconds) {
  const whole = Math.max(0, Math.floor(seconds));
  const [days, hours, minutes] = [whole / 86400, (whole / 3600) % 24, (whole / 60) % 60].map(Math.floor);
  if (days) return `${days}d ${hours}h`;
  if (hours) return `${hours}h ${minutes}m`;
  return minutes ? `${minutes}m ${whole % 60}s` : `${whole}s`;
}

/** Formats the time from one RFC 3339 time to another, or to now. */
export const between = (from, to) => duration(((to ? Date.parse(to) : Date.now()) - Date.parse(from)) / 1000);
export const moment = (time) => new Date(time).toLocaleString([], { dateStyle: "medium", timeStyle: "medium" });

export function resources({ num_nodes, accelerators }) {
  if (num_nodes === null) return NONE;
  const kinds = Object.entries(accelerators ?? {})
    .map(([name, each]) => `${name}:${each}`)
    .join(" ");
  return kinds ? (num_nodes > 1 ? `${num_nodes} × ${kinds}` : kinds) : plural(num_nodes, "node");
}

export const machine = (cluster) => [cluster.instance_type, cluster.use_spot && "spot"].filter(Boolean).join(", ");

export function autostop(setting) {
  if (!setting) return "Off";
  const condition = setting.wait_for === "none" ? ", busy or not" : " idle";
  return `${setting.down ? "Ends" : "Stops"} after ${setting.idle_minutes} min${condition}`;
}

/** Summarises jobs, given a count of each status. */
export function jobTally(counts) {
  const of = (...statuses) => sum(statuses.map((status) => counts[status] ?? 0));
  return {
    running: of("STARTING", "SETTING_UP", "RUNNING", "CANCELLING"),
    waiting: of("PENDING", "RECOVERING"),
    failed: of("FAILED", "FAILED_SETUP"),
    ended: of("SUCCEEDED", "FAILED", "FAILED_SETUP", "CANCELLED"),
  };
}
