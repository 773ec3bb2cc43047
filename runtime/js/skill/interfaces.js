// The interfaces of `wit/`, by name.

import * as artifacts from "skillhost:skill/artifacts@0.1.0";
import * as attachments from "skillhost:skill/attachments@0.1.0";
import * as context from "skillhost:skill/context@0.1.0";
import * as files from "skillhost:skill/files@0.1.0";
import * as hostTools from "skillhost:skill/host-tools@0.1.0";
import * as http from "skillhost:skill/http@0.1.0";
import * as kv from "skillhost:skill/kv@0.1.0";
import * as kvBatch from "skillhost:skill/kv-batch@0.1.0";
import * as model from "skillhost:skill/model@0.1.0";
import * as notify from "skillhost:skill/notify@0.1.0";
import * as progress from "skillhost:skill/progress@0.1.0";
import * as schedule from "skillhost:skill/schedule@0.1.0";
import * as skills from "skillhost:skill/skills@0.1.0";
import * as system from "skillhost:skill/system@0.1.0";

export const interfaces = {
  artifacts, attachments, context, files, "host-tools": hostTools, http, kv, "kv-batch": kvBatch, model, notify, progress, schedule, skills, system,
};
