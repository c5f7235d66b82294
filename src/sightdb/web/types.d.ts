// The shapes that the page's scripts share. Most are the library's results, as JSON.

type Child = Node | string | number | false | null | undefined | Child[];
type Box = [x0: number, y0: number, x1: number, y1: number];
type Size = [width: number, height: number];
/** Right, wrong, or not marked. */
type Verdict = boolean | null;
/** Parameters to set in the search's address. An empty value removes one. */
type Changes = Record<string, string | string[]>;

interface FrameAddress {
  frame_id: number;
  path: string;
  time_s?: number | null;
}
interface Still extends FrameAddress {
  size: Size;
}
interface Labelled {
  class: string;
  box: Box;
  confidence?: number | null;
}
interface Markable extends Labelled {
  frame_id: number;
  track_id?: number | null;
}
interface Stretch {
  class: string;
  frame_id: number;
  start_s: number;
  end_s: number;
  confidence: number;
}

interface Hit extends Still {
  score: number;
  detections: Labelled[];
  start_s: number | null;
  end_s: number | null;
  markables: Markable[];
}
interface Answer {
  hits: Hit[];
  markables: Markable[][];
  next: string | null;
  phrases: string[];
  by_appearance: boolean;
}
interface HitCount {
  hits: number;
  is_exact: boolean;
}
interface TagCount extends FrameAddress {
  name: string;
  class: string;
  files: number;
  is_estimate: boolean;
}
interface Facets {
  collections: string[];
  columns: Record<string, string[]>;
}

interface Frame extends Still {
  time_s: number | null;
  duration_s: number | null;
  detections: Labelled[];
  track_ids: (number | null)[];
  marks: Labelled[];
  timeline: Stretch[];
  tracks: Stretch[];
}
interface DrawnBox extends Still {
  box: Box;
}

interface Measured {
  version: number;
  engine: string;
  ap: number | null;
  ap_objects: number | null;
}
interface ClassInfo extends Measured {
  name: string;
  mid: string | null;
  flag: string | null;
  checkpoint: string | null;
}
interface ClassVersion extends Measured {
  active: boolean;
  refined_from: number | null;
  created_at: string;
  source: string;
}
interface ClassMark {
  mark_id: number;
  is_right: boolean;
  is_track: boolean;
  path: string | null;
  frame_id: number | null;
  time_s: number | null;
}
interface TrainingRun {
  run_id: number;
  started_at: string;
  outcome: string;
  effort: string;
  objects: number;
  seconds: number;
  dataset: string;
}
interface Refinement {
  info: ClassInfo;
  accepted: boolean;
  refined_at: string;
  compared_version: number;
  is_conclusive: boolean;
  right: number;
  wrong: number;
  held_out: number;
  ap_objects: number;
  ap_before: number | null;
  ap_after: number | null;
  precisions_before: number[];
  precisions_after: number[];
}
interface ClassDetails {
  info: ClassInfo;
  entity: { name: string | null; mid: string; description: string | null } | null;
  examples: { jpeg: string }[];
  precisions: number[];
  precisions_version: number | null;
  refinement: Refinement | null;
  versions: ClassVersion[];
  runs: TrainingRun[];
  right_marks: number;
  wrong_marks: number;
  is_refined: boolean;
  unswept_files: number;
}

interface SweepCounts {
  files: number;
  failed: number;
  unchanged: number;
  unreachable: number;
  detections: number;
}
interface Sweep extends SweepCounts {
  sweep_id: number;
  outcome: string;
  started_at: string;
  seconds: number;
  pending: number;
  done: number;
  paths: string[];
  error: string | null;
}
interface Failure {
  path: string;
  error: string;
}
interface Status {
  classes: number;
  frames: number;
  detections: number;
  is_estimate: boolean;
  collections: { name: string; indexed: number; failed: number; missing: number }[];
}
type Job = {
  job_id: string;
  name: string | null;
  state: "running" | "done" | "failed";
  done: number;
  total: number;
  notices: string[];
  error: string | null;
} & (
  | { kind: "sweep"; result: SweepCounts }
  | { kind: "train"; result: ClassInfo }
  | { kind: "refine"; result: Refinement }
  | { kind: "vocabulary"; result: number }
);
