SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;
CREATE SCHEMA format_2;
SET default_tablespace = '';
SET default_table_access_method = heap;
CREATE UNLOGGED TABLE format_2.perdure_mail (
    receiver bigint NOT NULL,
    number bigint NOT NULL,
    sender bigint NOT NULL,
    body bytea NOT NULL
);
ALTER TABLE format_2.perdure_mail ALTER COLUMN number ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME format_2.perdure_mail_number_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE format_2.perdure_nodes (
    id bigint NOT NULL,
    token bigint NOT NULL,
    shards integer[] NOT NULL,
    joined timestamp with time zone NOT NULL,
    expires timestamp with time zone NOT NULL,
    about json NOT NULL
);
CREATE TABLE format_2.perdure_rows (
    key text NOT NULL COLLATE pg_catalog."C",
    value text NOT NULL
)
WITH (fillfactor='80', autovacuum_vacuum_scale_factor='0.02');
CREATE SEQUENCE format_2.perdure_tokens
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
CREATE TABLE format_2.perdure_version (
    schema integer NOT NULL,
    rows integer NOT NULL
);
INSERT INTO format_2.perdure_nodes VALUES (3819292961784983, 4, '{0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31,32,33,34,35,36,37,38,39,40,41,42,43,44,45,46,47,48,49,50,51,52,53,54,55,56,57,58,59,60,61,62,63}', '2026-12-26 09:48:09.953558+00', '2026-12-26 09:48:15.963274+00', '{"pid": 6830, "host": "example", "guest": false, "process": "95461cc0fa55", "release": "0.1.0", "behaviors": [], "model_agent": null}');
INSERT INTO format_2.perdure_rows VALUES ('agent/clerk%2F1/memory/value', '["$perdure.dict","when",["$perdure.date","2026-03-02"],"price",["$perdure.decimal","1.50"],7,["$perdure.tuple",["$perdure.bytes","AA=="],["$perdure.int","1180591620717411303424"],["$perdure.set","é"]]]');
INSERT INTO format_2.perdure_rows VALUES ('agent/clerk%2F1/log/log/000000000000000', '1');
INSERT INTO format_2.perdure_rows VALUES ('agent/clerk%2F1/log-length/log', '1');
INSERT INTO format_2.perdure_rows VALUES ('agent/clerk%2F1/evolution', '{"level":2}');
INSERT INTO format_2.perdure_rows VALUES ('skills/skill/filing', '{"name":"filing","description":"Files","category":null,"tools":[]}');
INSERT INTO format_2.perdure_rows VALUES ('kb/default/clause/000000000000000', '":- op(700, xfx, likes)."');
INSERT INTO format_2.perdure_rows VALUES ('kb/default/clause/000000000000001', '"ann likes tea."');
INSERT INTO format_2.perdure_rows VALUES ('kb/default/clause/000000000000002', '"zpm_source(likes(ann, tea), ann)."');
INSERT INTO format_2.perdure_rows VALUES ('pages/wiki/child/%2Ffs/d', '{"path":"/fs/d","type":"dir","size_bytes":0,"children":1}');
INSERT INTO format_2.perdure_rows VALUES ('pages/wiki/log/999999999999998', '{"id":1,"op":"kb.put","path":"/fs/d/a.md","actor":"ann","at":1798278489.8953815,"version":"sha256:06ffaca77b9e061c99f5e3ff25851ba2a587068b9f16d30b1d1c5e612321fb2a","size_bytes":6,"summary":"created"}');
INSERT INTO format_2.perdure_rows VALUES ('pages/wiki/history/%2Ffs%2Fd%2Fa.md/999999999999998', '{"id":1,"op":"kb.put","path":"/fs/d/a.md","actor":"ann","at":1798278489.8953815,"version":"sha256:06ffaca77b9e061c99f5e3ff25851ba2a587068b9f16d30b1d1c5e612321fb2a","size_bytes":6,"summary":"created"}');
INSERT INTO format_2.perdure_rows VALUES ('agent-states/clerk%2F1', '{"inbox_head":1,"inbox_tail":2,"evicted":0,"dropped":0,"last_active":1798278490.0178728,"next_timer":4951878489.999592,"held":{"source":"message","name":"msg_7066aff6a4437ed85539","row":"agent/clerk%2F1/inbox/000000000000000","seed":"ef4e84257401228a0e0d","holder":"95461cc0fa55","failures":0,"crashes":0,"conflicts":0,"error":null,"retry_at":0,"once":["pay"],"superseded":false},"counters":{"messages_sent":0,"messages_received":2,"tasks_assigned":0,"tasks_completed":1,"tasks_failed":0,"coordination_events":0,"learning_sessions":1,"status_changes":0}}');
INSERT INTO format_2.perdure_rows VALUES ('pages/wiki/page/fs/d/a.md', '{"path":"/fs/d/a.md","version":"sha256:94d43f6ac9baa02f8dbb25a392fefe508bfaaf026c348057edbd8035c23d747e","size_bytes":30,"actor":"ann","at":1798278489.9068441,"title":"a.md","frontmatter":{"type":"note","title":null,"description":null,"status":null,"tags":[],"stale_after":null},"trust":"unverified","links":["/fs/d/b.md"],"findings":[]}');
INSERT INTO format_2.perdure_rows VALUES ('pages/wiki/content/sha256:01c2180e8636321e95f51fd5877abf6d63f5d7b843d3ebd9691bd3881b07314a', '"[old](b.md)"');
INSERT INTO format_2.perdure_rows VALUES ('pages/wiki/holders/sha256:01c2180e8636321e95f51fd5877abf6d63f5d7b843d3ebd9691bd3881b07314a', '{"paths":1,"size_bytes":11}');
INSERT INTO format_2.perdure_rows VALUES ('pages/wiki/log/999999999999997', '{"id":2,"op":"kb.put","path":"/fs/d/a.md","actor":"ann","at":1798278489.9001622,"version":"sha256:01c2180e8636321e95f51fd5877abf6d63f5d7b843d3ebd9691bd3881b07314a","size_bytes":11,"summary":"edited"}');
INSERT INTO format_2.perdure_rows VALUES ('pages/wiki/history/%2Ffs%2Fd%2Fa.md/999999999999997', '{"id":2,"op":"kb.put","path":"/fs/d/a.md","actor":"ann","at":1798278489.9001622,"version":"sha256:01c2180e8636321e95f51fd5877abf6d63f5d7b843d3ebd9691bd3881b07314a","size_bytes":11,"summary":"edited"}');
INSERT INTO format_2.perdure_rows VALUES ('pages/wiki/kept/%2Ffs%2Fd%2Fa.md/sha256:01c2180e8636321e95f51fd5877abf6d63f5d7b843d3ebd9691bd3881b07314a', '2');
INSERT INTO format_2.perdure_rows VALUES ('pages/wiki/link/%2Ffs%2Fd%2Fb.md/%2Ffs%2Fd%2Fa.md', '"/fs/d/a.md"');
INSERT INTO format_2.perdure_rows VALUES ('page-audits/wiki/count', '1');
INSERT INTO format_2.perdure_rows VALUES ('page-audits/wiki/record/999999999999998', '{"path":"/fs/d/a.md","versions_forgotten":1,"bytes_forgotten":6,"event":"kb_history_forgotten","project":"wiki","actor":"human","at":1798278489.9045465}');
INSERT INTO format_2.perdure_rows VALUES ('pages/wiki/child/%2Ffs%2Fd/a.md', '{"path":"/fs/d/a.md","type":"file","size_bytes":30,"children":0}');
INSERT INTO format_2.perdure_rows VALUES ('projects/wiki', '{"origin":"457000ebf78c05e9abef","rows":3,"bytes_used":51}');
INSERT INTO format_2.perdure_rows VALUES ('pages/wiki/content/sha256:94d43f6ac9baa02f8dbb25a392fefe508bfaaf026c348057edbd8035c23d747e', '"---\ntype: note\n---\n[new](b.md)"');
INSERT INTO format_2.perdure_rows VALUES ('pages/wiki/holders/sha256:94d43f6ac9baa02f8dbb25a392fefe508bfaaf026c348057edbd8035c23d747e', '{"paths":1,"size_bytes":30}');
INSERT INTO format_2.perdure_rows VALUES ('pages/wiki/track/%2Ffs%2Fd%2Fa.md', '{"rows":3,"newest":3,"reviewed":null}');
INSERT INTO format_2.perdure_rows VALUES ('kb-states/default', '{"version":2,"next_number":5,"log":{"head":3,"second":5,"tail":5}}');
INSERT INTO format_2.perdure_rows VALUES ('agents/clerk%2F1', '{"name":"clerk/1","kind":"ai","label":"clerk/1","role":"Files things","skills":["filing"],"status":"idle","state_version":1,"queues":["jobs"],"topics":["news"],"created_at":1798278489.7654834,"metadata":null}');
INSERT INTO format_2.perdure_rows VALUES ('pages/wiki/log/999999999999996', '{"id":3,"op":"kb.put","path":"/fs/d/a.md","actor":"ann","at":1798278489.9068441,"version":"sha256:94d43f6ac9baa02f8dbb25a392fefe508bfaaf026c348057edbd8035c23d747e","size_bytes":30,"summary":"edited"}');
INSERT INTO format_2.perdure_rows VALUES ('pages/wiki/history/%2Ffs%2Fd%2Fa.md/999999999999996', '{"id":3,"op":"kb.put","path":"/fs/d/a.md","actor":"ann","at":1798278489.9068441,"version":"sha256:94d43f6ac9baa02f8dbb25a392fefe508bfaaf026c348057edbd8035c23d747e","size_bytes":30,"summary":"edited"}');
INSERT INTO format_2.perdure_rows VALUES ('pages/wiki/kept/%2Ffs%2Fd%2Fa.md/sha256:94d43f6ac9baa02f8dbb25a392fefe508bfaaf026c348057edbd8035c23d747e', '3');
INSERT INTO format_2.perdure_rows VALUES ('kb/default/snapshot/first', '{"name":"first","saved_at":1798278489.924826,"clauses":2}');
INSERT INTO format_2.perdure_rows VALUES ('kb/default/saved/first/000000000000000', '[":- op(700, xfx, likes).","ann likes tea.","zpm_source(likes(ann, tea), ann)."]');
INSERT INTO format_2.perdure_rows VALUES ('kb/default/clause/000000000000003', '"bo likes tea."');
INSERT INTO format_2.perdure_rows VALUES ('kb/default/clause/000000000000004', '"tms_justification(bo likes tea, guess)."');
INSERT INTO format_2.perdure_rows VALUES ('kb/default/log/000000000000003', '{"at":1798278489,"entries":[["assert","bo likes tea."],["assert","tms_justification(bo likes tea, guess)."]]}');
INSERT INTO format_2.perdure_rows VALUES ('topic/news/subscriber/clerk%2F1', 'null');
INSERT INTO format_2.perdure_rows VALUES ('queue/jobs/member/clerk%2F1', '"ai"');
INSERT INTO format_2.perdure_rows VALUES ('agent/clerk%2F1/timer/far', '{"name":"far","body":"ring","due":4951878489.999592,"every":60}');
INSERT INTO format_2.perdure_rows VALUES ('dead-letters/item/000000000000000', '{"to":"gone","source":"message","reason":"the agent ''gone'' was deleted","at":1798278490.0043602,"message":{"id":"msg_128f18f908d8302c8c6f","body":"buried","sender":null,"type":"user","priority":"normal","in_reply_to":null,"topic":null,"timer":null,"awaited":false,"sent_at":1798278490.000809,"metadata":null,"trace":null},"task":null,"attempts":0}');
INSERT INTO format_2.perdure_rows VALUES ('dead-letters/id/msg_128f18f908d8302c8c6f/000000000000000', 'null');
INSERT INTO format_2.perdure_rows VALUES ('dead-letters/tally', '{"count":1,"next_number":1}');
INSERT INTO format_2.perdure_rows VALUES ('agent/clerk%2F1/memory/task', '"task_891431812412afb83f05@clerk/1"');
INSERT INTO format_2.perdure_rows VALUES ('queue-states/clerk%2F1', '{"next_number":1,"waiting":0,"assigned":1,"evicted":0,"dropped":0,"joined":false}');
INSERT INTO format_2.perdure_rows VALUES ('wake/agent/clerk%2F1', '["ai",0,false]');
INSERT INTO format_2.perdure_rows VALUES ('queue/clerk%2F1/result/task_891431812412afb83f05', '{"number":0,"at":1798278490.0180662,"value":{"id":"task_891431812412afb83f05@clerk/1","ref":"task_891431812412afb83f05@clerk/1","queue":"clerk/1","body":"done","priority":"medium","status":"completed","sender":null,"notify":false,"agent":"clerk/1","attempts":1,"assigned_at":1798278490.0109835,"finished_at":1798278490.018051,"result":"result","error":null,"metadata":null,"trace":null}}');
INSERT INTO format_2.perdure_rows VALUES ('queue-states/jobs', '{"next_number":1,"waiting":1,"assigned":1,"evicted":0,"dropped":0,"joined":true}');
INSERT INTO format_2.perdure_rows VALUES ('queue/clerk%2F1/result-order/000000000000000', '{"at":1798278490.0180662,"keys":["queue/clerk%2F1/result/task_891431812412afb83f05"]}');
INSERT INTO format_2.perdure_rows VALUES ('shelves/queue/clerk%2F1/result', '{"head":0,"tail":1,"oldest":1798278490.0180662}');
INSERT INTO format_2.perdure_rows VALUES ('sweeper/last', '1798278490.0180662');
INSERT INTO format_2.perdure_rows VALUES ('agent/clerk%2F1/inbox/000000000000000', '{"id":"msg_7066aff6a4437ed85539","body":"open","sender":"x","type":"user","priority":"normal","in_reply_to":null,"topic":null,"timer":null,"awaited":false,"sent_at":1798278490.0218542,"metadata":null,"trace":null}');
INSERT INTO format_2.perdure_rows VALUES ('agent/clerk%2F1/receipt/k', '{"number":0,"at":1798278490.0222385,"value":{"digest":"60a0c9ffee12fab4f819ee313ad0aa9a","result":"msg_7066aff6a4437ed85539"}}');
INSERT INTO format_2.perdure_rows VALUES ('agent/clerk%2F1/receipt-order/000000000000000', '{"at":1798278490.0222385,"keys":["agent/clerk%2F1/receipt/k"]}');
INSERT INTO format_2.perdure_rows VALUES ('shelves/agent/clerk%2F1/receipt', '{"head":0,"tail":1,"oldest":1798278490.0222385}');
INSERT INTO format_2.perdure_rows VALUES ('agent/clerk%2F1/inbox/000000000000001', '{"id":"msg_cd543135e36bd25a61bc","body":"waiting","sender":null,"type":"user","priority":"normal","in_reply_to":null,"topic":null,"timer":null,"awaited":false,"sent_at":1798278490.0235415,"metadata":null,"trace":null}');
INSERT INTO format_2.perdure_rows VALUES ('queue/jobs/task/task_6907041cd976fce7396e', '{"id":"task_6907041cd976fce7396e@jobs","ref":"task_6907041cd976fce7396e@jobs","queue":"jobs","body":"shared","priority":"high","status":"pending","sender":null,"notify":false,"agent":null,"attempts":0,"assigned_at":1798278490.0242975,"finished_at":null,"result":null,"error":null,"metadata":null,"trace":null}');
INSERT INTO format_2.perdure_rows VALUES ('queue/jobs/slot/000000000000000', '{"number":0,"token":"task_6907041cd976fce7396e","priority":"high","assigned_at":1798278490.0242975,"taker":null,"attempts":0}');
INSERT INTO format_2.perdure_rows VALUES ('wake/queue/jobs', '[null,true,"high"]');
INSERT INTO format_2.perdure_rows VALUES ('agent/clerk%2F1/once/pay', '"receipt"');
INSERT INTO format_2.perdure_version VALUES (1, 2);
SELECT pg_catalog.setval('format_2.perdure_mail_number_seq', 1, false);
SELECT pg_catalog.setval('format_2.perdure_tokens', 4, true);
ALTER TABLE ONLY format_2.perdure_mail
    ADD CONSTRAINT perdure_mail_pkey PRIMARY KEY (receiver, number);
ALTER TABLE ONLY format_2.perdure_nodes
    ADD CONSTRAINT perdure_nodes_pkey PRIMARY KEY (id);
ALTER TABLE ONLY format_2.perdure_nodes
    ADD CONSTRAINT perdure_nodes_token_key UNIQUE (token);
CREATE UNIQUE INDEX perdure_rows_left_case_idx ON format_2.perdure_rows USING btree ("left"(key, 500), (
CASE
    WHEN (length(key) > 500) THEN sha256((key)::bytea)
    ELSE '\x'::bytea
END));
