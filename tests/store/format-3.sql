PRAGMA application_id = 1685284979;
PRAGMA user_version = 3;
BEGIN TRANSACTION;
CREATE TABLE advice (
        id INTEGER PRIMARY KEY,
        at INTEGER NOT NULL, kind TEXT NOT NULL, decision TEXT NOT NULL, until INTEGER NOT NULL,
        session TEXT NOT NULL, turn INTEGER NOT NULL, note TEXT NOT NULL
    );
INSERT INTO "advice" VALUES(1,1796176922000,'balanced','reject',1796263322000,'root',1,'it''s fine');
CREATE TABLE alerts (
        id INTEGER PRIMARY KEY, at INTEGER NOT NULL, host TEXT NOT NULL, project TEXT NOT NULL, session TEXT NOT NULL,
        topic TEXT NOT NULL, text TEXT NOT NULL, remedy TEXT NOT NULL, delivered_to TEXT NOT NULL,
        prefix TEXT NOT NULL DEFAULT ''
    );
CREATE TABLE decisions (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        at INTEGER NOT NULL, host TEXT NOT NULL, session TEXT NOT NULL, turn INTEGER NOT NULL, project TEXT NOT NULL,
        call_id TEXT, tool TEXT, policy TEXT NOT NULL, command TEXT NOT NULL, text TEXT NOT NULL,
        figures TEXT NOT NULL, settings TEXT NOT NULL, status TEXT NOT NULL
    , harness TEXT NOT NULL DEFAULT 'dsh');
INSERT INTO "decisions" VALUES(1,1796176922000,'sidecar','root',1,'/repo','call_5','bash','retry','deny','Retry breaker: this bash call has failed the same way 2 times, with no change since. This call did not run. Fix the cause first, try something else, or tell the person what is failing.','{"failures":2,"limit":2}','{"enabled":true,"exempt":["turn_cost","ask_user_question","todo_write","send_message","exit_plan_mode"],"step_action":"warn","step_gate":8,"step_gate_mode":"dynamic","step_gate_floor":4,"step_gate_ceil":20,"step_gate_multiplier":1.4,"step_gate_min_samples":5,"step_gate_window_days":7,"step_gate_work_turn_min":3,"retry_action":"deny","retry_gate":2,"retry_match":"call","slow_action":"deny","slow_learn_ms":30000,"slow_block_ms":60000}','issued','dsh');
INSERT INTO "decisions" VALUES(2,1796176922000,'sidecar','root',1,'/repo',NULL,NULL,'continue','followup','continue','{"count":1,"limit":3}','{"enabled":true,"text":"continue","max_consecutive":3,"min_interval_ms":1500,"subagents":true}','issued','dsh');
CREATE TABLE log_files (host TEXT NOT NULL, file INTEGER NOT NULL, size INTEGER NOT NULL, modified INTEGER NOT NULL, edges INTEGER NOT NULL, terms INTEGER NOT NULL, mark TEXT NOT NULL, PRIMARY KEY (host, file)) WITHOUT ROWID;
CREATE TABLE log_replies (reply INTEGER NOT NULL, turn INTEGER NOT NULL, at INTEGER NOT NULL, PRIMARY KEY (reply)) WITHOUT ROWID;
CREATE TABLE longest_calls (
        host TEXT NOT NULL, start INTEGER NOT NULL, project TEXT NOT NULL, harness TEXT NOT NULL,
        tool TEXT NOT NULL, ms INTEGER NOT NULL, at INTEGER NOT NULL, session TEXT NOT NULL, turn INTEGER NOT NULL,
        PRIMARY KEY (host, start, project, harness, tool)
    ) WITHOUT ROWID;
INSERT INTO "longest_calls" VALUES('sidecar',1796169600000,'/repo','dsh','bash',120000,1796176922000,'root',1);
INSERT INTO "longest_calls" VALUES('sidecar',1796169600000,'/repo','dsh','write',0,1796176922000,'root',1);
CREATE TABLE policy_sums (
        host TEXT NOT NULL, start INTEGER NOT NULL, project TEXT NOT NULL, harness TEXT NOT NULL,
        policy TEXT NOT NULL, command TEXT NOT NULL, observed INTEGER NOT NULL, times INTEGER NOT NULL,
        PRIMARY KEY (host, start, project, harness, policy, command, observed)
    ) WITHOUT ROWID;
INSERT INTO "policy_sums" VALUES('sidecar',1796169600000,'/repo','dsh','continue','followup',0,1);
INSERT INTO "policy_sums" VALUES('sidecar',1796169600000,'/repo','dsh','retry','deny',0,1);
CREATE TABLE prefixes (
        id INTEGER PRIMARY KEY, name TEXT NOT NULL UNIQUE, fence INTEGER NOT NULL DEFAULT 0
    );
CREATE TABLE "running" (
        prefix TEXT NOT NULL DEFAULT '', host TEXT NOT NULL, session TEXT NOT NULL, bridge TEXT NOT NULL,
        PRIMARY KEY (prefix, host, session)
    ) WITHOUT ROWID;
INSERT INTO "running" VALUES('','sidecar','root','sidecar/bridge');
CREATE TABLE state (key TEXT NOT NULL UNIQUE, value BLOB NOT NULL, touched INTEGER NOT NULL);
INSERT INTO "state" VALUES('session/sidecar/root',X'8BA0DE000DA4726F6F74A4726F6F74A770726F6A656374A52F7265706FA9776F726B7370616365A52F7265706FA670726F6D707401A47475726E02A772756E6E696E67C3A26174CF000001A2347CC590A46D6F6E6FCF0000001664975D90A563616C6C7381A663616C6C5F3793DE0008A26964A663616C6C5F37A4746F6F6CA57772697465A36B6579CF00007B6B9583ABF9A46B696E64A57772697465A470617468CF00715DE7937DE9DCA67772697465739192CF00715DE7937DE9DCA4622E7079A473697A6502AE63616E5F6261636B67726F756E64C390CF000001A2347CC590A6627269646765AE736964656361722F627269646765A970726F6D70745F6174CF000001A2347AE900A77475726E5F6174CF000001A2347CC590A56D6F64656CB1646565707365656B2D76342D666C617368A870726F677265737383A47365656EC40835A834BD44E714F3A5656469747301A8656E6465645F6174CF000001A2347CC590A56D65746572DE0005A47475726E02AA737461727465645F6174CF000001A2347CC590A773746172746564CF0000001664975D90A66C6174657374CF0000001664975D90A9636F6E74696E756564C3A92376657273696F6E7381A56D6574657202A8636F6E74696E756584A5636F756E7401A773656E745F6174CF000001A2347CC590AA61736B65645F7475726E01A474657874CF000021230FC3F5A7A662756467657484A566696C657391CF00A56C562DA1F66FA96D75746174696F6E7301A473697A6502A770656E64696E679195A4726F6F74A663616C6C5F3791CF00715DE7937DE9DC0200A9737465705F6761746582A372616E04A770656E64696E6791A663616C6C5F37A5726574727982A86661696C7572657381CF000058A8C08DFF9E94CF00006483FC0372F302C0C2A76368616E67657302A46C6F6F708CA5656469747301A770656E64696E679192A663616C6C5F37CF00007B6B9583ABF9A47365656E82CF0000DF10E89A8E4DCF0000662DC5122710CF000058A8C08DFF9ECF00006483FC0372F3A77265706561747301AD6E6F6973795F7265706561747301A473616D6592CF000058A8C08DFF9E02A57374616C65C3A677726974657381CF0000DF10E89A8E4D01A86661696C7572657381A46261736892CF00006483FC0372F301A66563686F657392CF00006483FC0372F301A47374657001A96661696C65645F696E01A473746F7082A66A7564676564C3A2627991A57265747279A76469736361726480',1798580775919);
INSERT INTO "state" VALUES('tree/sidecar/root',X'83A085A76368616E67657302A5656469747301A6726563656E7491CF0000DF10E89A8E4DA770726F6D70747301A673686172656401A57370656E6481A774616C6C69657381A081A57370656E74CE11F3F280A6726573756D6580',1798580775917);
INSERT INTO "state" VALUES('project/sidecar//repo',X'82A57370656E6481A774616C6C69657381AA323032362D31322D303281A57370656E74CE11F3F280A4736C6F7781A472756E7381CF006066F5BDB841C193CE0001D4C0C2CF000001A2347CC590',1798580775908);
INSERT INTO "state" VALUES('prompt/sidecar/root/1',X'81A57370656E6481A774616C6C69657381A081A57370656E74CE11F3F280',1798580775907);
INSERT INTO "state" VALUES('host/sidecar/',X'82A080A57370656E6481A774616C6C69657382AA323032362D31322D303281A57370656E74CE11F3F280A7323032362D313281A57370656E74CE11F3F280',1798580775907);
INSERT INTO "state" VALUES('global',X'82A57370656E6481A774616C6C69657382AA323032362D31322D303281A57370656E74CE11F3F280A7323032362D313281A57370656E74CE11F3F280A082A6706175736564C3A5756E74696CCF000001A2347CC978',1798580775924);
INSERT INTO "state" VALUES('session/sidecar/child',X'89A0DE000AA4726F6F74A4726F6F74A6706172656E74A4726F6F74A770726F6A656374A52F7265706FA9776F726B7370616365A52F7265706FA670726F6D707401A47475726E01A26174CF000001A2347CC590A46D6F6E6FCF0000001664975D90A970726F6D70745F6174CF000001A2347AE900A77475726E5F6174CF000001A2347CC590A870726F677265737382A5656469747301A8656E6465645F6174CF000001A2347CC590A56D65746572DE0005A47475726E01A6726561736F6EA9636F6D706C65746564AA737461727465645F6174CF000001A2347CC590A773746172746564CF0000001664975D90A66C6174657374CF0000001664975D90A92376657273696F6E7381A56D6574657202A8636F6E74696E756580A662756467657480A9737465705F6761746580A46C6F6F7080A473746F7080',1798580775918);
INSERT INTO "state" VALUES('bridge/sidecar/bridge',X'81A09407C4097B22736571223A377D90C2',1798580775924);
CREATE TABLE sums (
        kind TEXT NOT NULL, host TEXT NOT NULL, start INTEGER NOT NULL, project TEXT NOT NULL, harness TEXT NOT NULL, name TEXT NOT NULL,
        turns INTEGER NOT NULL, total_ms INTEGER NOT NULL, model_ms INTEGER NOT NULL, tool_ms INTEGER NOT NULL, other_ms INTEGER NOT NULL, model_calls INTEGER NOT NULL, tool_calls INTEGER NOT NULL, blocked INTEGER NOT NULL, input_tokens INTEGER NOT NULL, output_tokens INTEGER NOT NULL, cache_read_tokens INTEGER NOT NULL, cache_write_tokens INTEGER NOT NULL, total_tokens INTEGER NOT NULL, known_cost INTEGER NOT NULL, unpriced_turns INTEGER NOT NULL, imported_turns INTEGER NOT NULL, gap_turns INTEGER NOT NULL, unchecked INTEGER NOT NULL, unmetered_turns INTEGER NOT NULL, incomplete_turns INTEGER NOT NULL, estimated_turns INTEGER NOT NULL, failed_turns INTEGER NOT NULL, changed_files INTEGER NOT NULL DEFAULT 0, week_share INTEGER NOT NULL DEFAULT 0,
        PRIMARY KEY (kind, host, start, project, harness, name)
    ) WITHOUT ROWID;
INSERT INTO "sums" VALUES('model','sidecar',1796169600000,'/repo','dsh','deepseek-v4-flash',1,0,0,0,0,1,0,0,1000000,1000,0,0,1001000,301200000,0,0,0,0,0,0,0,0,0,0);
INSERT INTO "sums" VALUES('place','sidecar',1796169600000,'/repo','dsh','',2,122000,2000,120000,0,1,4,1,1000000,1000,0,0,1001000,301200000,0,0,0,0,0,0,0,0,1,0);
INSERT INTO "sums" VALUES('quarter','sidecar',1796176800000,'/repo','dsh','',2,122000,2000,120000,0,1,4,1,1000000,1000,0,0,1001000,301200000,0,0,0,0,0,0,0,0,1,0);
INSERT INTO "sums" VALUES('quarter of all','',1796176800000,'','','',2,122000,2000,120000,0,1,4,1,1000000,1000,0,0,1001000,301200000,0,0,0,0,0,0,0,0,1,0);
CREATE TABLE turns (
        id INTEGER PRIMARY KEY,
        host TEXT NOT NULL, session TEXT NOT NULL, turn INTEGER NOT NULL, started INTEGER NOT NULL,
        at INTEGER NOT NULL, project TEXT NOT NULL,
        total_ms INTEGER NOT NULL, model_ms INTEGER NOT NULL, tool_ms INTEGER NOT NULL,
        tool_calls INTEGER NOT NULL, blocked INTEGER NOT NULL, tokens INTEGER NOT NULL, cost INTEGER,
        record TEXT NOT NULL, harness TEXT NOT NULL DEFAULT 'dsh', parent TEXT, denied_by TEXT NOT NULL DEFAULT '', imported INTEGER NOT NULL DEFAULT 0, gap INTEGER NOT NULL DEFAULT 0, unchecked INTEGER NOT NULL DEFAULT 0, root TEXT NOT NULL DEFAULT '', prompt INTEGER NOT NULL DEFAULT 0, models TEXT NOT NULL DEFAULT '', reason TEXT NOT NULL DEFAULT '', incomplete INTEGER NOT NULL DEFAULT 0, needs_look INTEGER NOT NULL DEFAULT 0, estimated INTEGER NOT NULL DEFAULT 0, known_cost INTEGER NOT NULL DEFAULT 0, from_log INTEGER NOT NULL DEFAULT 0, found_cost INTEGER NOT NULL DEFAULT 0, week_share INTEGER NOT NULL DEFAULT 0,
        UNIQUE (session, turn, host, started)
    );
INSERT INTO "turns" VALUES(1,'sidecar','root',1,1796176800000,1796176922000,'/repo',122000,2000,120000,4,1,1001000,301200000,'{"at":1796176922000,"session":"root","turn":1,"startedAt":1796176800000,"totalMs":122000,"modelMs":2000,"toolMs":120000,"otherMs":0,"modelCalls":1,"toolCalls":4,"retries":0,"errors":0,"slowest":["bash 2m0s","write 0ms","bash 0ms"],"blocked":1,"byStep":0,"byRetry":1,"bySlow":0,"gate":8,"gateSource":"default","suggestion":"Tools took most of the time. Run slow commands in the background, or narrow them.","adviceKind":"tool","reason":"max-tokens","firstChunkMs":null,"model":"deepseek-v4-flash","tokens":{"input":1000000,"output":1000,"cacheRead":0,"cacheWrite":0,"total":1001000},"costUsd":0.3012,"parent":null,"project":"/repo","denials":{"retry":1},"wouldDeny":{},"unchecked":0,"gap":false,"lostEvents":0,"imported":false,"harness":"dsh","models":[{"model":"deepseek-v4-flash","provider":"","calls":1,"tokens":{"input":1000000,"output":1000,"cacheRead":0,"cacheWrite":0,"total":1001000},"costUsd":0.3012}],"failure":"","slowestCalls":[{"tool":"bash","ms":120000},{"tool":"write","ms":0},{"tool":"bash","ms":0}],"host":"sidecar","root":"root","prompt":1,"job":"","estimated":false,"incomplete":false,"stoppedBy":"","resumes":0,"continued":false,"paused":false,"observed":false,"fromLog":false,"mendedUsd":null,"changedFiles":1,"weekPercent":null}','dsh',NULL,'
retry
',0,0,0,'root',1,'
deepseek-v4-flash
','max-tokens',0,1,0,301200000,0,0,0);
INSERT INTO "turns" VALUES(2,'sidecar','child',1,1796176922000,1796176922000,'/repo',0,0,0,0,0,0,0,'{"at":1796176922000,"session":"child","turn":1,"startedAt":1796176922000,"totalMs":0,"modelMs":0,"toolMs":0,"otherMs":0,"modelCalls":0,"toolCalls":0,"retries":0,"errors":0,"slowest":[],"blocked":0,"byStep":0,"byRetry":0,"bySlow":0,"gate":8,"gateSource":"default","suggestion":"Nothing was measured in this turn.","adviceKind":"empty","reason":"completed","firstChunkMs":null,"model":"","tokens":{"input":0,"output":0,"cacheRead":0,"cacheWrite":0,"total":0},"costUsd":0,"parent":"root","project":"/repo","denials":{},"wouldDeny":{},"unchecked":0,"gap":false,"lostEvents":0,"imported":false,"harness":"dsh","models":[],"failure":"","slowestCalls":[],"host":"sidecar","root":"root","prompt":1,"job":"","estimated":false,"incomplete":false,"stoppedBy":"","resumes":0,"continued":false,"paused":false,"observed":false,"fromLog":false,"mendedUsd":null,"changedFiles":0,"weekPercent":null}','dsh','root','',0,0,0,'root',1,'','completed',0,0,0,0,0,0,0);
CREATE INDEX turns_by_time ON turns (at, tool_calls);
CREATE INDEX turns_by_host ON turns (host, at);
CREATE INDEX turns_by_project ON turns (project, at);
CREATE INDEX decisions_by_time ON decisions (at);
CREATE INDEX decisions_by_turn ON decisions (session, turn);
CREATE INDEX advice_by_kind ON advice (kind, at);
CREATE INDEX turns_by_parent ON turns (parent) WHERE parent IS NOT NULL;
CREATE INDEX turns_by_prompt ON turns (root, prompt);
CREATE INDEX turns_to_look_at ON turns (host, at) WHERE needs_look = 1;
CREATE INDEX turns_from_logs ON turns (session) WHERE from_log = 1;
CREATE INDEX turns_by_root ON turns (root, at);
CREATE INDEX turns_with_found_cost ON turns (at) WHERE found_cost > 0;
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('decisions',2);
COMMIT;
