// Times on the watch's clock: a simulator's own, or else seconds since 1970.

import { chosen } from "../common/app.js";
import { placedAxis } from "../drawing/figure.js";
import { moment } from "../common/format.js";

export const [HOUR_S, DAY_S] = [3600, 86400];
const TICK_STEPS_S = [60, 300, 900, 1800, HOUR_S, 3 * HOUR_S, 6 * HOUR_S, 12 * HOUR_S, DAY_S, 2 * DAY_S, 4 * DAY_S, 7 * DAY_S, 14 * DAY_S];
const DATES = new Intl.DateTimeFormat("en-GB", { day: "numeric", month: "short", timeZone: "UTC" });

export const hasOwnClock = () => chosen("masthead").own_clock;
export const ifOwnClock = () => (hasOwnClock() ? " (simulated)" : "");
// A simulator's clock can pass the last date that JavaScript has.
const timeOfDay = (seconds) => new Date(1e3 * (seconds % DAY_S)).toISOString().slice(11, 16);
const dayOf = (seconds) => (hasOwnClock() ? `day ${Math.floor(seconds / DAY_S) + 1}` : DATES.format(1e3 * seconds));

export const watchMoment = (atS) => (hasOwnClock() ? `${dayOf(atS)}, ${timeOfDay(atS)}` : moment(1e3 * atS));
export const hoursText = (seconds) =>
  (seconds < HOUR_S ? `${Math.max(Math.floor(seconds / 60), 0)} min` : `${Number((seconds / HOUR_S).toFixed(1))} h`);

// Its ticks are on round times of day, and a midnight has the day's name.
export function timeAxis(startS, endS, from, to) {
  const zoneS = hasOwnClock() ? 0 : -60 * new Date(1e3 * endS).getTimezoneOffset();
  const [low, high] = [startS, Math.max(endS, startS + 60)];
  const step = TICK_STEPS_S.find((each) => (high - low) / each <= (to - from) / 52) ?? TICK_STEPS_S.at(-1);
  const [first, last] = [Math.ceil((low + zoneS) / step), Math.floor((high + zoneS) / step)];
  return {
    at: placedAxis({ low, high }, from, to).at,
    ticks: Array.from({ length: last - first + 1 }, (_, index) => (first + index) * step - zoneS),
    text: (tick) => ((tick + zoneS) % DAY_S ? timeOfDay : dayOf)(tick + zoneS),
    label: hasOwnClock() ? "simulated time" : "local time",
  };
}
