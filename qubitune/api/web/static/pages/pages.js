// The pages that both the console and the report have.

import { changesPage } from "./changes_page.js";
import { chipPage } from "./chip_page.js";
import { qubitPage } from "./qubit_page.js";
import { timelinePage } from "./timeline_page.js";

export const SHARED_PAGES = [["chip", chipPage], ["timeline", timelinePage], ["changes", changesPage], ["qubit", qubitPage], ["coupling", qubitPage]];
