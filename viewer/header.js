// The types of what C says about a profile. `report` and `diff` are what their commands print as JSON, in seconds.
// All other times are nanoseconds since the recording's start.

/**
 * @typedef {object} Header
 * @property {Report} report with the tail
 * @property {Diff | null} diff of which the profile is the later side
 * @property {number} from
 * @property {number} to
 * @property {number} epoch of the recording's start, in milliseconds; 0 when it has no date
 * @property {{ since: number, offset: number, name: string }[]} zones in seconds
 * @property {string | null} title
 * @property {string} metric of the report
 * @property {boolean} chosen whether the user asked for that metric
 * @property {string | null} method to show first
 * @property {string[]} filters that `report` was given
 * @property {Metric[]} metrics
 * @property {string[]} states
 * @property {string[]} reasons
 * @property {string[]} owners
 * @property {string[]} strings
 * @property {{ name: string, kind: string }[]} libraries from row 1
 * @property {Statement[]} statements from row 1
 * @property {Source[] | null} sources null when they were not asked for
 * @property {Process[]} processes
 * @property {Thread[]} threads
 * @property {Record<string, import("#payload").TableShape>} tables
 */

/**
 * @typedef {object} Metric
 * @property {string} name also that of its column
 * @property {string} title
 * @property {import("#units").Unit} unit
 * @property {string} table
 * @property {boolean} census
 * @property {boolean} states whether its events have one
 */

/** @typedef {{ id: number, pid: number, title: string, ruby: string, directory: string, engine: string }} Process */
/** @typedef {{ id: number, process: number, serial: number, name: string, family: string, ractor: number }} Thread */
/** @typedef {{ kind: string, text: number, brief: string, frame: number, example: boolean }} Statement */
/** @typedef {{ function?: string | null, file?: string | null, line?: number | null }} Site */

/**
 * @typedef {object} Source
 * @property {number} file a string
 * @property {boolean} changed since the recording
 * @property {[number, number, number][]} extents a function, and its first and last line
 * @property {Record<number, string>} lines
 */

/**
 * @typedef {object} Finding
 * @property {string} kind
 * @property {string} message
 * @property {string[]} evidence
 * @property {string} suggestion
 * @property {string} metric
 * @property {string} [since] of a slowdown
 * @property {Site | null} culprit
 */

/** @typedef {{ slow_seconds: number, median_seconds: number }} Contrast */

/**
 * @typedef {object} TailCauses
 * @property {string} endpoint
 * @property {number} requests
 * @property {(Site & Contrast & { role: string, state: string })[]} methods
 * @property {(Site & Contrast & { text: string | null, slow_count: number, median_count: number })[]} statements
 * @property {Record<string, Contrast>} states
 */

/**
 * @typedef {object} Require
 * @property {string} kind
 * @property {string | null} file
 * @property {string | null} name of an initializer
 * @property {string | null} gem
 * @property {number | null} parent an index
 * @property {number} depth
 * @property {number} seconds
 * @property {number} self_seconds
 */

/**
 * @typedef {object} Holder
 * @property {string} path
 * @property {number} bytes
 * @property {number} retained_bytes the part that nothing else holds
 * @property {number} objects
 * @property {string | null} class
 * @property {Site | null} allocated_in
 */

/** @typedef {{ pid: number, title: string, memory?: Record<string, number | null> | null }} ProcessRow */

/**
 * @typedef {object} Report
 * @property {number} cpu_seconds
 * @property {{ cpu_seconds: number }} gc
 * @property {number} samples
 * @property {number} lost_samples
 * @property {Finding[]} findings
 * @property {ProcessRow[]} processes
 * @property {(TailCauses & Contrast)[]} tail
 * @property {Holder[]} holders
 * @property {Require[]} requires
 * @property {string[]} notes
 * @property {string[]} why_empty
 */

/** @typedef {{ before: number, after: number, change: number, noise: number, significant: boolean }} Change */

/**
 * @typedef {object} DiffParts
 * @property {string} metric
 * @property {string} unit
 * @property {boolean} per_request
 * @property {(Change & { endpoint: string, requests_before: number, requests_after: number, seconds_before: number, seconds_after: number, culprit?: Site })[]} endpoints
 * @property {(Change & Site & { owner: string })[]} methods
 */

/** @typedef {Change & DiffParts} Diff */

export {};
