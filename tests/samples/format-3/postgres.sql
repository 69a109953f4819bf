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
CREATE SCHEMA format_3;
SET default_tablespace = '';
SET default_table_access_method = heap;
CREATE UNLOGGED TABLE format_3.perdure_mail (
    receiver bigint NOT NULL,
    number bigint NOT NULL,
    sender bigint NOT NULL,
    body bytea NOT NULL
);
ALTER TABLE format_3.perdure_mail ALTER COLUMN number ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME format_3.perdure_mail_number_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE format_3.perdure_nodes (
    id bigint NOT NULL,
    token bigint NOT NULL,
    shards integer[] NOT NULL,
    joined timestamp with time zone NOT NULL,
    expires timestamp with time zone NOT NULL,
    about json NOT NULL,
    CONSTRAINT knows_the_format CHECK (((((about ->> 'format'::text))::integer >= 3) IS TRUE))
);
CREATE TABLE format_3.perdure_rows (
    key text NOT NULL COLLATE pg_catalog."C",
    value text NOT NULL
)
WITH (fillfactor='80', autovacuum_vacuum_scale_factor='0.02');
CREATE SEQUENCE format_3.perdure_tokens
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
CREATE TABLE format_3.perdure_version (
    schema integer NOT NULL,
    rows integer NOT NULL
);
INSERT INTO format_3.perdure_rows VALUES ('limits/api', '{"name":"api","rate":100,"per":1,"concurrency":1}');
INSERT INTO format_3.perdure_rows VALUES ('queue/waiter/task/task_e61a8afa7a63c9c36e05', '{"id":"task_e61a8afa7a63c9c36e05@waiter","ref":"task_e61a8afa7a63c9c36e05@waiter","queue":"waiter","body":"ask","priority":"medium","status":"pending","sender":null,"notify":false,"agent":null,"attempts":0,"assigned_at":1798516549.3122401,"finished_at":null,"result":null,"error":null,"metadata":null,"trace":null,"seed":null,"parent":null,"lineage":""}');
INSERT INTO format_3.perdure_rows VALUES ('queue/waiter/receipt/ask', '{"number":0,"at":1798516549.312305,"value":{"digest":"8309704c3ff4a8dd3c021ea021f9310d","result":"task_e61a8afa7a63c9c36e05@waiter"}}');
INSERT INTO format_3.perdure_rows VALUES ('queue/waiter/receipt-order/000000000000000', '{"at":1798516549.312305,"keys":["queue/waiter/receipt/ask"],"size_bytes":89}');
INSERT INTO format_3.perdure_rows VALUES ('sweeper/last', '1798516549.312305');
INSERT INTO format_3.perdure_rows VALUES ('agents/waiter', '{"name":"waiter","kind":"waiter","label":"waiter","role":"","skills":[],"status":"idle","state_version":1,"queues":[],"topics":[],"created_at":1798516549.3151703,"metadata":null}');
INSERT INTO format_3.perdure_rows VALUES ('limit/api/grant/4b773fe129a04226aac7', '{"at":1798516549.319594,"cost":1,"agent":null,"ask_at":1798516579.319594}');
INSERT INTO format_3.perdure_rows VALUES ('queue/waiter/slot/000000000000000', '{"number":0,"token":"task_e61a8afa7a63c9c36e05","priority":"medium","assigned_at":1798516549.3122401,"taker":"waiter","attempts":0,"seed":"2cd071696c31ba4f4d13","is_underway":true,"has_stream":true}');
INSERT INTO format_3.perdure_rows VALUES ('agent-states/waiter', '{"inbox_head":0,"inbox_tail":0,"evicted":0,"dropped":0,"failing":0,"last_active":1798516549.3798742,"next_timer":null,"held":null,"waits":{"parked":4,"next_turn":"task_913db6e6114bf5b9803c@waiter","next_due":4952116549.369976,"holding":null},"history":{"head":1,"tail":6,"floor":1,"size_bytes":3119,"forgot":false},"has_vectors":true,"counters":{"messages_sent":1,"messages_received":0,"tasks_assigned":0,"tasks_completed":0,"tasks_failed":0,"coordination_events":1,"learning_sessions":0,"status_changes":0}}');
INSERT INTO format_3.perdure_rows VALUES ('queue/waiter/task/task_c189bc5288028f9d65bc', '{"id":"task_c189bc5288028f9d65bc@waiter","ref":"task_c189bc5288028f9d65bc@waiter","queue":"waiter","body":"gather","priority":"medium","status":"pending","sender":null,"notify":false,"agent":null,"attempts":0,"assigned_at":1798516549.3207686,"finished_at":null,"result":null,"error":null,"metadata":null,"trace":null,"seed":null,"parent":null,"lineage":""}');
INSERT INTO format_3.perdure_rows VALUES ('queue/waiter/receipt/gather', '{"number":1,"at":1798516549.3208177,"value":{"digest":"f493fcbcd53526879261dd051770ada4","result":"task_c189bc5288028f9d65bc@waiter"}}');
INSERT INTO format_3.perdure_rows VALUES ('queue/waiter/receipt-order/000000000000001', '{"at":1798516549.3208177,"keys":["queue/waiter/receipt/gather"],"size_bytes":89}');
INSERT INTO format_3.perdure_rows VALUES ('queue/waiter/task/task_913db6e6114bf5b9803c', '{"id":"task_913db6e6114bf5b9803c@waiter","ref":"task_913db6e6114bf5b9803c@waiter","queue":"waiter","body":"approval","priority":"medium","status":"pending","sender":null,"notify":false,"agent":null,"attempts":0,"assigned_at":1798516549.324937,"finished_at":null,"result":null,"error":null,"metadata":null,"trace":null,"seed":null,"parent":null,"lineage":""}');
INSERT INTO format_3.perdure_rows VALUES ('queue/waiter/receipt/approval', '{"number":2,"at":1798516549.3249907,"value":{"digest":"551a7210982c8083ba2dd4669d844c7a","result":"task_913db6e6114bf5b9803c@waiter"}}');
INSERT INTO format_3.perdure_rows VALUES ('queue/waiter/slot/000000000000001', '{"number":1,"token":"task_c189bc5288028f9d65bc","priority":"medium","assigned_at":1798516549.3207686,"taker":"waiter","attempts":0,"seed":"d220fcee83d4c27c4540","is_underway":true,"has_stream":true}');
INSERT INTO format_3.perdure_rows VALUES ('shelves/queue/waiter/receipt', '{"head":0,"tail":4,"oldest":1798516549.312305,"size_bytes":356}');
INSERT INTO format_3.perdure_rows VALUES ('queue/waiter/slot/000000000000002', '{"number":2,"token":"task_913db6e6114bf5b9803c","priority":"medium","assigned_at":1798516549.324937,"taker":"waiter","attempts":0,"seed":"ccb3fd6f566fe9d78486","is_underway":true,"has_stream":true}');
INSERT INTO format_3.perdure_rows VALUES ('queue-states/waiter', '{"next_number":4,"waiting":0,"assigned":4,"evicted":0,"dropped":0,"joined":false}');
INSERT INTO format_3.perdure_rows VALUES ('queue/waiter/receipt-order/000000000000002', '{"at":1798516549.3249907,"keys":["queue/waiter/receipt/approval"],"size_bytes":89}');
INSERT INTO format_3.perdure_rows VALUES ('steps/2cd071696c31ba4f4d13/step/order', '{"number":0,"result":["$perdure.typed",{"total":["$perdure.decimal","20"]},[{"sort":"dataclass","name":"Order","module":"tests.test_formats","fields":"3c732014"}],[[0,0]]],"effects":[["remember",{"key":"ask","value":1}],["emit",{"value":"before"}],["recalled",{"keys":{"ask":null},"saw_all":false,"evolution":null}]],"name":"order","seconds":0.002393,"part":0}');
INSERT INTO format_3.perdure_rows VALUES ('ledger/6/total/6b6b1591f810', '{"number":0,"at":1798516549.3265886,"value":{"tokens":5}}');
INSERT INTO format_3.perdure_rows VALUES ('ledger/6/total-order/000000000000000', '{"at":1798516549.3265886,"keys":["ledger/6/total/6b6b1591f810"],"size_bytes":12}');
INSERT INTO format_3.perdure_rows VALUES ('queue/waiter/task/task_755983e721f1362d3c1e', '{"id":"task_755983e721f1362d3c1e@waiter","ref":"task_755983e721f1362d3c1e@waiter","queue":"waiter","body":"sleep","priority":"medium","status":"pending","sender":null,"notify":false,"agent":null,"attempts":0,"assigned_at":1798516549.329879,"finished_at":null,"result":null,"error":null,"metadata":null,"trace":null,"seed":null,"parent":null,"lineage":""}');
INSERT INTO format_3.perdure_rows VALUES ('queue/waiter/receipt/sleep', '{"number":3,"at":1798516549.3299203,"value":{"digest":"bb19c4f244c5f5a95cd6e78943120bc2","result":"task_755983e721f1362d3c1e@waiter"}}');
INSERT INTO format_3.perdure_rows VALUES ('queue/waiter/receipt-order/000000000000003', '{"at":1798516549.3299203,"keys":["queue/waiter/receipt/sleep"],"size_bytes":89}');
INSERT INTO format_3.perdure_rows VALUES ('agent/waiter/memory/ask', '1');
INSERT INTO format_3.perdure_rows VALUES ('shelves/agent/waiter/history', '{"head":0,"tail":0,"oldest":1798516549.3353448,"size_bytes":0}');
INSERT INTO format_3.perdure_rows VALUES ('agent/waiter/history/000000000000001', '{"sent":[["message","child","msg_2cd071696c31ba4f4d13"]],"spent":{"tokens":5},"outcome":"waiting","waits":["ask","ask child"],"input_id":"task_e61a8afa7a63c9c36e05@waiter","seed":"2cd071696c31ba4f4d13","began":1798516549.3172116,"source":"task","type":"task","body":"ask","duration":0.018042,"steps":{"order":{"number":0,"result":["$perdure.typed",{"total":["$perdure.decimal","20"]},[{"sort":"dataclass","name":"Order","module":"tests.test_formats","fields":"3c732014"}],[[0,0]]],"effects":[["remember",{"key":"ask","value":1}],["emit",{"value":"before"}],["recalled",{"keys":{"ask":null},"saw_all":false,"evolution":null}]],"name":"order","seconds":0.002393,"part":0}},"at":1798516549.3353448,"version":1,"was":{"memory/ask":[]},"now":{"memory/ask":1}}');
INSERT INTO format_3.perdure_rows VALUES ('agent/waiter/parked-input/task_e61a8afa7a63c9c36e05@waiter', '{"id":"task_e61a8afa7a63c9c36e05@waiter","ref":"task_e61a8afa7a63c9c36e05@waiter","queue":"waiter","body":"ask","priority":"medium","status":"pending","sender":null,"notify":false,"agent":null,"attempts":0,"assigned_at":1798516549.3122401,"finished_at":null,"result":null,"error":null,"metadata":null,"trace":null,"seed":null,"parent":null,"lineage":""}');
INSERT INTO format_3.perdure_rows VALUES ('steps/2cd071696c31ba4f4d13/part/000000000000000', '{"wait":{"kind":"ask","name":"ask child","within":[],"digest":null,"shown":""},"version":1,"acts":[{"owner":"","what":"the step ''order''","token":null,"is_required":true},{"owner":"","what":"send ''child''","token":"2cd071696c31ba4f4d13","is_required":true}],"readings":[{"owner":"","what":"limit ''api''","text":0,"error":null}],"texts":[null],"assigned":[],"failures":[],"seen":{"ask":"902a7e1237f375f9588bac15"},"saw_all":false,"evolution":null}');
INSERT INTO format_3.perdure_rows VALUES ('agent/waiter/child/task_e61a8afa7a63c9c36e05@waiter/msg_2cd071696c31ba4f4d13', '{"to":"child","is_task":false,"outcome":null,"finisher":null,"status":"completed","is_awaited":true,"is_taken":false,"is_orphan":false}');
INSERT INTO format_3.perdure_rows VALUES ('parked/waiter/task_e61a8afa7a63c9c36e05@waiter', '{"wait":{"agent":"waiter","id":"task_e61a8afa7a63c9c36e05@waiter","kind":"ask","name":"ask child","target":"child","since":1798516549.3354008,"until":null,"hold":false,"version":1},"held":{"source":"task","name":"task_e61a8afa7a63c9c36e05@waiter","row":"agent/waiter/parked-input/task_e61a8afa7a63c9c36e05@waiter","seed":"2cd071696c31ba4f4d13","began":1798516549.3172116,"failures":0,"holder":null,"places":{},"stepped":true,"streaming":false,"course":{"part":1,"has_children":true,"stale":[],"is_doomed":false,"is_cancelled":false},"error":null,"crashes":0,"conflicts":0},"due":null,"outcome":null,"pending":1,"stops_at":"failure","place":null,"is_withdrawn":false}');
INSERT INTO format_3.perdure_rows VALUES ('agent/waiter/awaited-children/task_e61a8afa7a63c9c36e05@waiter', '["msg_2cd071696c31ba4f4d13"]');
INSERT INTO format_3.perdure_rows VALUES ('stream/waiter/of/task_e61a8afa7a63c9c36e05@waiter/events/000000000000000', '[["data",["before"]],["waiting",[{"kind":"ask","name":"ask child","target":"child","request":null}]]]');
INSERT INTO format_3.perdure_rows VALUES ('stream/waiter/of/task_e61a8afa7a63c9c36e05@waiter/head', '{"last":2,"counted":2,"is_tentative":false,"has_ended":false}');
INSERT INTO format_3.perdure_rows VALUES ('shelves/ledger/6/total', '{"head":0,"tail":2,"oldest":1798516549.3265886,"size_bytes":24}');
INSERT INTO format_3.perdure_rows VALUES ('spent/waiter', '{"tokens":20}');
INSERT INTO format_3.perdure_rows VALUES ('queue/waiter/slot/000000000000003', '{"number":3,"token":"task_755983e721f1362d3c1e","priority":"medium","assigned_at":1798516549.329879,"taker":"waiter","attempts":0,"seed":"94f6ae90495395a31345","is_underway":true,"has_stream":true}');
INSERT INTO format_3.perdure_rows VALUES ('agents/child', '{"name":"child","kind":"child","label":"child","role":"","skills":[],"status":"idle","state_version":1,"queues":[],"topics":[],"created_at":1798516549.3400986,"metadata":null}');
INSERT INTO format_3.perdure_rows VALUES ('shelves/agent/child/history', '{"head":0,"tail":0,"oldest":1798516549.343134,"size_bytes":0}');
INSERT INTO format_3.perdure_rows VALUES ('agent/child/history/000000000000001', '{"outcome":"waiting","waits":["signal","signal release"],"input_id":"msg_2cd071696c31ba4f4d13","seed":"62f1941505ff2ef2d1d6","began":1798516549.340234,"source":"message","body":null,"sender":"waiter","duration":0.002859,"at":1798516549.343134,"version":1}');
INSERT INTO format_3.perdure_rows VALUES ('agent/child/awaited/msg_2cd071696c31ba4f4d13', 'true');
INSERT INTO format_3.perdure_rows VALUES ('agent/child/parked-input/msg_2cd071696c31ba4f4d13', '{"id":"msg_2cd071696c31ba4f4d13","body":null,"sender":"waiter","type":"user","priority":"normal","in_reply_to":null,"topic":null,"timer":null,"awaited":true,"keep_reply":true,"streams_replies":false,"sent_at":1798516549.3349419,"metadata":null,"trace":null,"seed":null,"parent":"task_e61a8afa7a63c9c36e05@waiter","lineage":"6b6b1591f810"}');
INSERT INTO format_3.perdure_rows VALUES ('steps/62f1941505ff2ef2d1d6/part/000000000000000', '{"wait":{"kind":"signal","name":"signal release","within":[],"digest":null,"shown":""},"version":1,"acts":[],"readings":[],"texts":[],"assigned":[],"failures":[],"seen":{},"saw_all":false,"evolution":null}');
INSERT INTO format_3.perdure_rows VALUES ('parked/child/msg_2cd071696c31ba4f4d13', '{"wait":{"agent":"child","id":"msg_2cd071696c31ba4f4d13","kind":"signal","name":"signal release","target":"release","since":1798516549.3445787,"until":null,"hold":false,"version":1},"held":{"source":"message","name":"msg_2cd071696c31ba4f4d13","row":"agent/child/parked-input/msg_2cd071696c31ba4f4d13","seed":"62f1941505ff2ef2d1d6","began":1798516549.340234,"holder":null,"streaming":false,"course":{"part":1,"has_children":false,"stale":[],"is_doomed":false,"is_cancelled":false},"stepped":true,"error":null,"failures":0,"crashes":0,"conflicts":0},"due":null,"outcome":null,"pending":0,"stops_at":null,"place":0,"is_withdrawn":false}');
INSERT INTO format_3.perdure_rows VALUES ('agent/child/signal-waiters/release/item/000000000000000', '"msg_2cd071696c31ba4f4d13"');
INSERT INTO format_3.perdure_rows VALUES ('agents/twin', '{"name":"twin","kind":"waiter","label":"twin","role":"","skills":[],"status":"terminated","state_version":1,"queues":[],"topics":[],"created_at":1798516549.3967526,"metadata":null}');
INSERT INTO format_3.perdure_rows VALUES ('stream/child/of/msg_2cd071696c31ba4f4d13/events/000000000000000', '[["waiting",[{"kind":"signal","name":"signal release","target":"release","request":null}]]]');
INSERT INTO format_3.perdure_rows VALUES ('stream/child/of/msg_2cd071696c31ba4f4d13/head', '{"last":1,"counted":1,"is_tentative":false,"has_ended":false}');
INSERT INTO format_3.perdure_rows VALUES ('steps/d220fcee83d4c27c4540/step/order', '{"number":0,"result":["$perdure.typed",{"total":["$perdure.decimal","20"]},[{"sort":"dataclass","name":"Order","module":"tests.test_formats","fields":"3c732014"}],[[0,0]]],"effects":[["remember",{"key":"gather","value":1}],["emit",{"value":"before"}],["recalled",{"keys":{"gather":null},"saw_all":false,"evolution":null}]],"name":"order","seconds":0.004508,"part":0}');
INSERT INTO format_3.perdure_rows VALUES ('ledger/1/total/12e5df69edb9', '{"number":0,"at":1798516549.3516781,"value":{"tokens":5}}');
INSERT INTO format_3.perdure_rows VALUES ('ledger/1/total-order/000000000000000', '{"at":1798516549.3516781,"keys":["ledger/1/total/12e5df69edb9"],"size_bytes":12}');
INSERT INTO format_3.perdure_rows VALUES ('shelves/ledger/1/total', '{"head":0,"tail":1,"oldest":1798516549.3516781,"size_bytes":12}');
INSERT INTO format_3.perdure_rows VALUES ('limit/api/grant/5832984766cf0819aba8', '{"at":1798516549.3409383,"cost":1,"agent":null,"ask_at":1798516579.3409383}');
INSERT INTO format_3.perdure_rows VALUES ('agent/waiter/memory/gather', '1');
INSERT INTO format_3.perdure_rows VALUES ('stream/waiter/of/task_c189bc5288028f9d65bc@waiter/events/000000000000000', '[["data",["before"]],["waiting",[{"kind":"gather","name":"gather","target":"task_d220fcee83d4c27c4540@child","request":null}]]]');
INSERT INTO format_3.perdure_rows VALUES ('stream/waiter/of/task_c189bc5288028f9d65bc@waiter/head', '{"last":2,"counted":2,"is_tentative":false,"has_ended":false}');
INSERT INTO format_3.perdure_rows VALUES ('agent/child/signal-waiters/release/ends', '{"head":0,"tail":2,"count":2}');
INSERT INTO format_3.perdure_rows VALUES ('agent-states/child', '{"inbox_head":1,"inbox_tail":1,"evicted":0,"dropped":0,"failing":0,"last_active":1798516549.3653426,"next_timer":null,"held":null,"waits":{"parked":2,"next_turn":null,"next_due":null,"holding":null},"history":{"head":1,"tail":3,"floor":1,"size_bytes":530,"forgot":false},"has_vectors":false,"counters":{"messages_sent":0,"messages_received":1,"tasks_assigned":0,"tasks_completed":0,"tasks_failed":0,"coordination_events":0,"learning_sessions":0,"status_changes":0}}');
INSERT INTO format_3.perdure_rows VALUES ('agent/twin/forked', '"a942d4084a4c08a554e7"');
INSERT INTO format_3.perdure_rows VALUES ('agent/twin/memory/ask', '1');
INSERT INTO format_3.perdure_rows VALUES ('agent/waiter/history/000000000000002', '{"sent":[["task","child","task_d220fcee83d4c27c4540@child"]],"spent":{"tokens":5},"outcome":"waiting","waits":["gather","gather"],"input_id":"task_c189bc5288028f9d65bc@waiter","seed":"d220fcee83d4c27c4540","began":1798516549.3367212,"source":"task","type":"task","body":"gather","duration":0.019081,"steps":{"order":{"number":0,"result":["$perdure.typed",{"total":["$perdure.decimal","20"]},[{"sort":"dataclass","name":"Order","module":"tests.test_formats","fields":"3c732014"}],[[0,0]]],"effects":[["remember",{"key":"gather","value":1}],["emit",{"value":"before"}],["recalled",{"keys":{"gather":null},"saw_all":false,"evolution":null}]],"name":"order","seconds":0.004508,"part":0}},"at":1798516549.3558805,"version":1,"was":{"memory/gather":[]},"now":{"memory/gather":1}}');
INSERT INTO format_3.perdure_rows VALUES ('agent/waiter/parked-input/task_c189bc5288028f9d65bc@waiter', '{"id":"task_c189bc5288028f9d65bc@waiter","ref":"task_c189bc5288028f9d65bc@waiter","queue":"waiter","body":"gather","priority":"medium","status":"pending","sender":null,"notify":false,"agent":null,"attempts":0,"assigned_at":1798516549.3207686,"finished_at":null,"result":null,"error":null,"metadata":null,"trace":null,"seed":null,"parent":null,"lineage":""}');
INSERT INTO format_3.perdure_rows VALUES ('steps/d220fcee83d4c27c4540/part/000000000000000', '{"wait":{"kind":"gather","name":"gather","within":[],"digest":"b1fc51e3c63d32e75476e063b16acbd6","shown":"task_d220fcee83d4c27c4540@child"},"version":1,"acts":[{"owner":"","what":"the step ''order''","token":null,"is_required":true},{"owner":"","what":"assign ''child''","token":"d220fcee83d4c27c4540","is_required":true}],"readings":[{"owner":"","what":"limit ''api''","text":0,"error":null}],"texts":[null],"assigned":["task_d220fcee83d4c27c4540@child"],"failures":[],"seen":{"gather":"902a7e1237f375f9588bac15"},"saw_all":false,"evolution":null}');
INSERT INTO format_3.perdure_rows VALUES ('agent/waiter/child/task_c189bc5288028f9d65bc@waiter/task_d220fcee83d4c27c4540@child', '{"to":"child","is_task":true,"outcome":null,"finisher":null,"status":"completed","is_awaited":true,"is_taken":false,"is_orphan":false}');
INSERT INTO format_3.perdure_rows VALUES ('parked/waiter/task_c189bc5288028f9d65bc@waiter', '{"wait":{"agent":"waiter","id":"task_c189bc5288028f9d65bc@waiter","kind":"gather","name":"gather","target":"task_d220fcee83d4c27c4540@child","since":1798516549.3559415,"until":null,"hold":false,"version":1},"held":{"source":"task","name":"task_c189bc5288028f9d65bc@waiter","row":"agent/waiter/parked-input/task_c189bc5288028f9d65bc@waiter","seed":"d220fcee83d4c27c4540","began":1798516549.3367212,"failures":0,"holder":null,"places":{},"stepped":true,"streaming":false,"course":{"part":1,"has_children":true,"stale":[],"is_doomed":false,"is_cancelled":false},"error":null,"crashes":0,"conflicts":0},"due":null,"outcome":null,"pending":1,"stops_at":"failure","place":null,"is_withdrawn":false}');
INSERT INTO format_3.perdure_rows VALUES ('agent/waiter/awaited-children/task_c189bc5288028f9d65bc@waiter', '["task_d220fcee83d4c27c4540@child"]');
INSERT INTO format_3.perdure_rows VALUES ('queue/child/task/task_d220fcee83d4c27c4540', '{"id":"task_d220fcee83d4c27c4540@child","ref":"task_d220fcee83d4c27c4540@child","queue":"child","body":null,"priority":"medium","status":"pending","sender":"waiter","notify":true,"agent":null,"attempts":0,"assigned_at":1798516549.3553326,"finished_at":null,"result":null,"error":null,"metadata":null,"trace":null,"seed":null,"parent":"task_c189bc5288028f9d65bc@waiter","lineage":"12e5df69edb9"}');
INSERT INTO format_3.perdure_rows VALUES ('queue-states/child', '{"next_number":1,"waiting":0,"assigned":1,"evicted":0,"dropped":0,"joined":false}');
INSERT INTO format_3.perdure_rows VALUES ('steps/ccb3fd6f566fe9d78486/step/order', '{"number":0,"result":["$perdure.typed",{"total":["$perdure.decimal","20"]},[{"sort":"dataclass","name":"Order","module":"tests.test_formats","fields":"3c732014"}],[[0,0]]],"effects":[["remember",{"key":"approval","value":1}],["emit",{"value":"before"}],["recalled",{"keys":{"approval":null},"saw_all":false,"evolution":null}]],"name":"order","seconds":0.005497,"part":0}');
INSERT INTO format_3.perdure_rows VALUES ('agent/child/history/000000000000002', '{"outcome":"waiting","waits":["signal","signal release"],"input_id":"task_d220fcee83d4c27c4540@child","seed":"fd8032aa9a226500e103","began":1798516549.3635178,"source":"task","type":"task","body":null,"sender":"waiter","duration":0.001779,"at":1798516549.3653634,"version":1}');
INSERT INTO format_3.perdure_rows VALUES ('queue/child/slot/000000000000000', '{"number":0,"token":"task_d220fcee83d4c27c4540","priority":"medium","assigned_at":1798516549.3553326,"taker":"child","attempts":0,"seed":"fd8032aa9a226500e103","is_underway":true,"has_stream":true}');
INSERT INTO format_3.perdure_rows VALUES ('limit/api/grant/c4e1c7222d20433338f2', '{"at":1798516549.3581545,"cost":1,"agent":null,"ask_at":1798516579.3581545}');
INSERT INTO format_3.perdure_rows VALUES ('agent/child/parked-input/task_d220fcee83d4c27c4540@child', '{"id":"task_d220fcee83d4c27c4540@child","ref":"task_d220fcee83d4c27c4540@child","queue":"child","body":null,"priority":"medium","status":"pending","sender":"waiter","notify":true,"agent":null,"attempts":0,"assigned_at":1798516549.3553326,"finished_at":null,"result":null,"error":null,"metadata":null,"trace":null,"seed":null,"parent":"task_c189bc5288028f9d65bc@waiter","lineage":"12e5df69edb9"}');
INSERT INTO format_3.perdure_rows VALUES ('steps/fd8032aa9a226500e103/part/000000000000000', '{"wait":{"kind":"signal","name":"signal release","within":[],"digest":null,"shown":""},"version":1,"acts":[],"readings":[],"texts":[],"assigned":[],"failures":[],"seen":{},"saw_all":false,"evolution":null}');
INSERT INTO format_3.perdure_rows VALUES ('parked/child/task_d220fcee83d4c27c4540@child', '{"wait":{"agent":"child","id":"task_d220fcee83d4c27c4540@child","kind":"signal","name":"signal release","target":"release","since":1798516549.3654053,"until":null,"hold":false,"version":1},"held":{"source":"task","name":"task_d220fcee83d4c27c4540@child","row":"agent/child/parked-input/task_d220fcee83d4c27c4540@child","seed":"fd8032aa9a226500e103","began":1798516549.3635178,"failures":0,"holder":null,"streaming":false,"course":{"part":1,"has_children":false,"stale":[],"is_doomed":false,"is_cancelled":false},"stepped":true,"error":null,"crashes":0,"conflicts":0},"due":null,"outcome":null,"pending":0,"stops_at":null,"place":1,"is_withdrawn":false}');
INSERT INTO format_3.perdure_rows VALUES ('agent/child/signal-waiters/release/item/000000000000001', '"task_d220fcee83d4c27c4540@child"');
INSERT INTO format_3.perdure_rows VALUES ('ledger/6/total/69fcb3ae1251', '{"number":1,"at":1798516549.3672097,"value":{"tokens":5}}');
INSERT INTO format_3.perdure_rows VALUES ('ledger/6/total-order/000000000000001', '{"at":1798516549.3672097,"keys":["ledger/6/total/69fcb3ae1251"],"size_bytes":12}');
INSERT INTO format_3.perdure_rows VALUES ('stream/child/of/task_d220fcee83d4c27c4540@child/events/000000000000000', '[["waiting",[{"kind":"signal","name":"signal release","target":"release","request":null}]]]');
INSERT INTO format_3.perdure_rows VALUES ('stream/child/of/task_d220fcee83d4c27c4540@child/head', '{"last":1,"counted":1,"is_tentative":false,"has_ended":false}');
INSERT INTO format_3.perdure_rows VALUES ('agent/waiter/memory/approval', '1');
INSERT INTO format_3.perdure_rows VALUES ('agent/waiter/history/000000000000003', '{"spent":{"tokens":5},"outcome":"waiting","waits":["approval","approval"],"input_id":"task_913db6e6114bf5b9803c@waiter","seed":"ccb3fd6f566fe9d78486","began":1798516549.3564851,"source":"task","type":"task","body":"approval","duration":0.013348,"steps":{"order":{"number":0,"result":["$perdure.typed",{"total":["$perdure.decimal","20"]},[{"sort":"dataclass","name":"Order","module":"tests.test_formats","fields":"3c732014"}],[[0,0]]],"effects":[["remember",{"key":"approval","value":1}],["emit",{"value":"before"}],["recalled",{"keys":{"approval":null},"saw_all":false,"evolution":null}]],"name":"order","seconds":0.005497,"part":0}},"at":1798516549.369913,"version":1,"was":{"memory/approval":[]},"now":{"memory/approval":1}}');
INSERT INTO format_3.perdure_rows VALUES ('agent/waiter/parked-input/task_913db6e6114bf5b9803c@waiter', '{"id":"task_913db6e6114bf5b9803c@waiter","ref":"task_913db6e6114bf5b9803c@waiter","queue":"waiter","body":"approval","priority":"medium","status":"pending","sender":null,"notify":false,"agent":null,"attempts":0,"assigned_at":1798516549.324937,"finished_at":null,"result":null,"error":null,"metadata":null,"trace":null,"seed":null,"parent":null,"lineage":""}');
INSERT INTO format_3.perdure_rows VALUES ('steps/ccb3fd6f566fe9d78486/part/000000000000000', '{"wait":{"kind":"approval","name":"approval","within":[],"digest":"d59f34ea413064ced975998ed5bc597e","shown":"{\"total\":[\"$perdure.decimal\",\"20\"]}"},"version":1,"acts":[{"owner":"","what":"the step ''order''","token":null,"is_required":true}],"readings":[{"owner":"","what":"limit ''api''","text":0,"error":null}],"texts":[null],"assigned":[],"failures":[],"seen":{"approval":"902a7e1237f375f9588bac15"},"saw_all":false,"evolution":null}');
INSERT INTO format_3.perdure_rows VALUES ('agent/waiter/due/000004952116549.369976/task_913db6e6114bf5b9803c@waiter', '4952116549.369976');
INSERT INTO format_3.perdure_rows VALUES ('parked/waiter/task_913db6e6114bf5b9803c@waiter', '{"wait":{"agent":"waiter","id":"task_913db6e6114bf5b9803c@waiter","kind":"approval","name":"approval","target":"approval_ff76f85b8a2679c1c6a8@waiter","since":1798516549.3699763,"until":4952116549.369976,"hold":false,"version":1},"held":{"source":"task","name":"task_913db6e6114bf5b9803c@waiter","row":"agent/waiter/parked-input/task_913db6e6114bf5b9803c@waiter","seed":"ccb3fd6f566fe9d78486","began":1798516549.3564851,"failures":0,"holder":null,"places":{},"stepped":true,"streaming":false,"course":{"part":1,"has_children":false,"stale":[],"is_doomed":false,"is_cancelled":false},"error":null,"crashes":0,"conflicts":0},"due":4952116549.369976,"outcome":null,"pending":0,"stops_at":null,"place":null,"is_withdrawn":false}');
INSERT INTO format_3.perdure_rows VALUES ('approvals/waiter/approval_ff76f85b8a2679c1c6a8', '{"approval":{"id":"approval_ff76f85b8a2679c1c6a8@waiter","agent":"waiter","request":["$perdure.typed",{"total":["$perdure.decimal","20"]},[{"sort":"dataclass","name":"Order","module":"tests.test_formats","fields":"3c732014"}],[[0,0]]],"asked_at":1798516549.3699763,"expires_at":4952116549.369976},"turn":"task_913db6e6114bf5b9803c@waiter"}');
INSERT INTO format_3.perdure_rows VALUES ('stream/waiter/of/task_913db6e6114bf5b9803c@waiter/events/000000000000000', '[["data",["before"]],["waiting",[{"kind":"approval","name":"approval","target":"approval_ff76f85b8a2679c1c6a8@waiter","request":["$perdure.typed",{"total":["$perdure.decimal","20"]},[{"sort":"dataclass","name":"Order","module":"tests.test_formats","fields":"3c732014"}],[[0,0]]]}]]]');
INSERT INTO format_3.perdure_rows VALUES ('stream/waiter/of/task_913db6e6114bf5b9803c@waiter/head', '{"last":2,"counted":2,"is_tentative":false,"has_ended":false}');
INSERT INTO format_3.perdure_rows VALUES ('agent/waiter/log/notes/000000000000000', '"tea"');
INSERT INTO format_3.perdure_rows VALUES ('agent/waiter/log-length/notes', '1');
INSERT INTO format_3.perdure_rows VALUES ('steps/94f6ae90495395a31345/step/order', '{"number":0,"result":["$perdure.typed",{"total":["$perdure.decimal","20"]},[{"sort":"dataclass","name":"Order","module":"tests.test_formats","fields":"3c732014"}],[[0,0]]],"effects":[["remember",{"key":"sleep","value":1}],["emit",{"value":"before"}],["recalled",{"keys":{"sleep":null},"saw_all":false,"evolution":null}]],"name":"order","seconds":0.001107,"part":0}');
INSERT INTO format_3.perdure_rows VALUES ('ledger/5/total/59b60fe5608a', '{"number":0,"at":1798516549.377204,"value":{"tokens":5}}');
INSERT INTO format_3.perdure_rows VALUES ('ledger/5/total-order/000000000000000', '{"at":1798516549.377204,"keys":["ledger/5/total/59b60fe5608a"],"size_bytes":12}');
INSERT INTO format_3.perdure_rows VALUES ('shelves/ledger/5/total', '{"head":0,"tail":1,"oldest":1798516549.377204,"size_bytes":12}');
INSERT INTO format_3.perdure_rows VALUES ('limit/api/grant/7c6c0e095b4610bc56dc', '{"at":1798516549.3731213,"cost":1,"agent":null,"ask_at":1798516579.3731213}');
INSERT INTO format_3.perdure_rows VALUES ('agent/waiter/memory/sleep', '1');
INSERT INTO format_3.perdure_rows VALUES ('agent/waiter/history/000000000000004', '{"spent":{"tokens":5},"outcome":"waiting","waits":["sleep","sleep"],"input_id":"task_755983e721f1362d3c1e@waiter","seed":"94f6ae90495395a31345","began":1798516549.3710625,"source":"task","type":"task","body":"sleep","duration":0.008767,"steps":{"order":{"number":0,"result":["$perdure.typed",{"total":["$perdure.decimal","20"]},[{"sort":"dataclass","name":"Order","module":"tests.test_formats","fields":"3c732014"}],[[0,0]]],"effects":[["remember",{"key":"sleep","value":1}],["emit",{"value":"before"}],["recalled",{"keys":{"sleep":null},"saw_all":false,"evolution":null}]],"name":"order","seconds":0.001107,"part":0}},"at":1798516549.379901,"version":1,"was":{"memory/sleep":[]},"now":{"memory/sleep":1}}');
INSERT INTO format_3.perdure_rows VALUES ('agent/waiter/parked-input/task_755983e721f1362d3c1e@waiter', '{"id":"task_755983e721f1362d3c1e@waiter","ref":"task_755983e721f1362d3c1e@waiter","queue":"waiter","body":"sleep","priority":"medium","status":"pending","sender":null,"notify":false,"agent":null,"attempts":0,"assigned_at":1798516549.329879,"finished_at":null,"result":null,"error":null,"metadata":null,"trace":null,"seed":null,"parent":null,"lineage":""}');
INSERT INTO format_3.perdure_rows VALUES ('steps/94f6ae90495395a31345/part/000000000000000', '{"wait":{"kind":"sleep","name":"sleep","within":[],"digest":null,"shown":""},"version":1,"acts":[{"owner":"","what":"the step ''order''","token":null,"is_required":true}],"readings":[{"owner":"","what":"limit ''api''","text":0,"error":null}],"texts":[null],"assigned":[],"failures":[],"seen":{"sleep":"902a7e1237f375f9588bac15"},"saw_all":false,"evolution":null}');
INSERT INTO format_3.perdure_rows VALUES ('agent/waiter/due/000004952116549.379945/task_755983e721f1362d3c1e@waiter', '4952116549.379946');
INSERT INTO format_3.perdure_rows VALUES ('parked/waiter/task_755983e721f1362d3c1e@waiter', '{"wait":{"agent":"waiter","id":"task_755983e721f1362d3c1e@waiter","kind":"sleep","name":"sleep","target":null,"since":1798516549.379946,"until":4952116549.379946,"hold":false,"version":1},"held":{"source":"task","name":"task_755983e721f1362d3c1e@waiter","row":"agent/waiter/parked-input/task_755983e721f1362d3c1e@waiter","seed":"94f6ae90495395a31345","began":1798516549.3710625,"failures":0,"holder":null,"places":{},"stepped":true,"streaming":false,"course":{"part":1,"has_children":false,"stale":[],"is_doomed":false,"is_cancelled":false},"error":null,"crashes":0,"conflicts":0},"due":4952116549.379946,"outcome":null,"pending":0,"stops_at":null,"place":null,"is_withdrawn":false}');
INSERT INTO format_3.perdure_rows VALUES ('wake/at/000004952116549/waiter', '["waiter",4952116549.369976,false]');
INSERT INTO format_3.perdure_rows VALUES ('stream/waiter/of/task_755983e721f1362d3c1e@waiter/events/000000000000000', '[["data",["before"]],["waiting",[{"kind":"sleep","name":"sleep","target":null,"request":null}]]]');
INSERT INTO format_3.perdure_rows VALUES ('stream/waiter/of/task_755983e721f1362d3c1e@waiter/head', '{"last":2,"counted":2,"is_tentative":false,"has_ended":false}');
INSERT INTO format_3.perdure_rows VALUES ('agent/waiter/signals/item/000000000000000', '{"name":"early","value":1,"expires_at":null}');
INSERT INTO format_3.perdure_rows VALUES ('agent/waiter/signals/ends', '{"head":0,"tail":1,"count":1}');
INSERT INTO format_3.perdure_rows VALUES ('agent/waiter/signals-named/early/item/000000000000000', '0');
INSERT INTO format_3.perdure_rows VALUES ('agent/waiter/signals-named/early/ends', '{"head":0,"tail":1,"count":1}');
INSERT INTO format_3.perdure_rows VALUES ('agent/waiter/history/000000000000005', '{"at":1798516549.4110959,"version":1,"was":{"log/notes/000000000000000":[],"log-length/notes":[]},"now":{"log/notes/000000000000000":"tea","log-length/notes":1}}');
INSERT INTO format_3.perdure_rows VALUES ('agent/waiter/vectors/log/notes/000000000000000', '{"source":"b28984e9582f5281eb3c9781","model":"2:aelUC/auJPjG1bmDxmw8gac4PI41IuF2","vectors":["f38="]}');
INSERT INTO format_3.perdure_rows VALUES ('agent/waiter/vectors/memory/approval', '{"source":"902a7e1237f375f9588bac15","model":"2:aelUC/auJPjG1bmDxmw8gac4PI41IuF2","vectors":["fwA="]}');
INSERT INTO format_3.perdure_rows VALUES ('agent/waiter/vectors/memory/ask', '{"source":"902a7e1237f375f9588bac15","model":"2:aelUC/auJPjG1bmDxmw8gac4PI41IuF2","vectors":["fwA="]}');
INSERT INTO format_3.perdure_rows VALUES ('agent/waiter/vectors/memory/gather', '{"source":"902a7e1237f375f9588bac15","model":"2:aelUC/auJPjG1bmDxmw8gac4PI41IuF2","vectors":["fwA="]}');
INSERT INTO format_3.perdure_rows VALUES ('agent/waiter/vectors/memory/sleep', '{"source":"902a7e1237f375f9588bac15","model":"2:aelUC/auJPjG1bmDxmw8gac4PI41IuF2","vectors":["fwA="]}');
INSERT INTO format_3.perdure_rows VALUES ('agent/twin/timer/daily', '{"name":"daily","body":null,"due":1798531200.0,"every":null,"cron":"0 9 * * *","zone":"Europe/Berlin"}');
INSERT INTO format_3.perdure_rows VALUES ('agent-states/twin', '{"inbox_head":0,"inbox_tail":0,"evicted":0,"dropped":0,"failing":0,"last_active":0,"next_timer":1798531200.0,"held":null,"waits":null,"history":null,"has_vectors":false,"counters":{"messages_sent":0,"messages_received":0,"tasks_assigned":0,"tasks_completed":0,"tasks_failed":0,"coordination_events":0,"learning_sessions":0,"status_changes":1}}');
INSERT INTO format_3.perdure_rows VALUES ('agent/clerk%2F1/memory/value', '["$perdure.dict","when",["$perdure.date","2026-03-02"],"price",["$perdure.decimal","1.50"],7,["$perdure.tuple",["$perdure.bytes","AA=="],["$perdure.int","1180591620717411303424"],["$perdure.set","é"]]]');
INSERT INTO format_3.perdure_rows VALUES ('agent/clerk%2F1/log/log/000000000000000', '1');
INSERT INTO format_3.perdure_rows VALUES ('agent/clerk%2F1/log-length/log', '1');
INSERT INTO format_3.perdure_rows VALUES ('agent/clerk%2F1/evolution', '{"level":2}');
INSERT INTO format_3.perdure_rows VALUES ('skills/skill/filing', '{"name":"filing","description":"Files","category":null,"tools":[]}');
INSERT INTO format_3.perdure_rows VALUES ('kb/default/clause/000000000000000', '":- op(700, xfx, likes)."');
INSERT INTO format_3.perdure_rows VALUES ('kb/default/clause/000000000000001', '"ann likes tea."');
INSERT INTO format_3.perdure_rows VALUES ('kb/default/clause/000000000000002', '"zpm_source(likes(ann, tea), ann)."');
INSERT INTO format_3.perdure_rows VALUES ('pages/wiki/child/%2Ffs/d', '{"path":"/fs/d","type":"dir","size_bytes":0,"children":1}');
INSERT INTO format_3.perdure_rows VALUES ('pages/wiki/log/999999999999998', '{"id":1,"op":"kb.put","path":"/fs/d/a.md","actor":"ann","at":1798516549.6888764,"version":"sha256:06ffaca77b9e061c99f5e3ff25851ba2a587068b9f16d30b1d1c5e612321fb2a","size_bytes":6,"summary":"created"}');
INSERT INTO format_3.perdure_rows VALUES ('pages/wiki/history/%2Ffs%2Fd%2Fa.md/999999999999998', '{"id":1,"op":"kb.put","path":"/fs/d/a.md","actor":"ann","at":1798516549.6888764,"version":"sha256:06ffaca77b9e061c99f5e3ff25851ba2a587068b9f16d30b1d1c5e612321fb2a","size_bytes":6,"summary":"created"}');
INSERT INTO format_3.perdure_rows VALUES ('kb-states/default', '{"version":2,"next_number":5,"log":{"head":3,"second":5,"tail":5}}');
INSERT INTO format_3.perdure_rows VALUES ('pages/wiki/content/sha256:01c2180e8636321e95f51fd5877abf6d63f5d7b843d3ebd9691bd3881b07314a', '"[old](b.md)"');
INSERT INTO format_3.perdure_rows VALUES ('pages/wiki/holders/sha256:01c2180e8636321e95f51fd5877abf6d63f5d7b843d3ebd9691bd3881b07314a', '{"paths":1,"size_bytes":11}');
INSERT INTO format_3.perdure_rows VALUES ('agent-states/clerk%2F1', '{"inbox_head":1,"inbox_tail":2,"evicted":0,"dropped":0,"failing":0,"last_active":1798516549.8389828,"next_timer":4952116549.824097,"held":{"source":"message","name":"msg_45afda8f4cbdd7c55a50","row":"agent/clerk%2F1/inbox/000000000000000","seed":"5692fbbb759f69e37468","began":1798516549.847761,"holder":"f25d1daab7ee","stepped":true},"waits":null,"history":{"head":1,"tail":2,"floor":1,"size_bytes":223,"forgot":false},"has_vectors":false,"counters":{"messages_sent":0,"messages_received":2,"tasks_assigned":0,"tasks_completed":1,"tasks_failed":0,"coordination_events":0,"learning_sessions":1,"status_changes":0}}');
INSERT INTO format_3.perdure_rows VALUES ('agents/clerk%2F1', '{"name":"clerk/1","kind":"ai","label":"clerk/1","role":"Files things","skills":["filing"],"status":"idle","state_version":1,"queues":["jobs"],"topics":["news"],"created_at":1798516549.5624652,"metadata":null}');
INSERT INTO format_3.perdure_rows VALUES ('pages/wiki/child/%2Ffs%2Fd/a.md', '{"path":"/fs/d/a.md","type":"file","size_bytes":30,"children":0}');
INSERT INTO format_3.perdure_rows VALUES ('projects/wiki', '{"origin":"1d4598143c78096f4c18","rows":3,"bytes_used":51,"edition":2,"reread_to":null}');
INSERT INTO format_3.perdure_rows VALUES ('pages/wiki/track/%2Ffs%2Fd%2Fa.md', '{"rows":3,"newest":3,"reviewed":null}');
INSERT INTO format_3.perdure_rows VALUES ('pages/wiki/page/fs/d/a.md', '{"path":"/fs/d/a.md","version":"sha256:94d43f6ac9baa02f8dbb25a392fefe508bfaaf026c348057edbd8035c23d747e","size_bytes":30,"actor":"ann","at":1798516549.7536652,"title":"a.md","frontmatter":{"type":"note","title":null,"description":null,"status":null,"tags":[],"stale_after":null},"trust":"unverified","links":["/fs/d/b.md"],"findings":[]}');
INSERT INTO format_3.perdure_rows VALUES ('pages/wiki/log/999999999999997', '{"id":2,"op":"kb.put","path":"/fs/d/a.md","actor":"ann","at":1798516549.7200754,"version":"sha256:01c2180e8636321e95f51fd5877abf6d63f5d7b843d3ebd9691bd3881b07314a","size_bytes":11,"summary":"edited"}');
INSERT INTO format_3.perdure_rows VALUES ('pages/wiki/history/%2Ffs%2Fd%2Fa.md/999999999999997', '{"id":2,"op":"kb.put","path":"/fs/d/a.md","actor":"ann","at":1798516549.7200754,"version":"sha256:01c2180e8636321e95f51fd5877abf6d63f5d7b843d3ebd9691bd3881b07314a","size_bytes":11,"summary":"edited"}');
INSERT INTO format_3.perdure_rows VALUES ('pages/wiki/kept/%2Ffs%2Fd%2Fa.md/sha256:01c2180e8636321e95f51fd5877abf6d63f5d7b843d3ebd9691bd3881b07314a', '2');
INSERT INTO format_3.perdure_rows VALUES ('pages/wiki/link/b/%2Ffs%2Fd%2Fa.md', '"/fs/d/a.md"');
INSERT INTO format_3.perdure_rows VALUES ('page-audits/wiki/count', '1');
INSERT INTO format_3.perdure_rows VALUES ('page-audits/wiki/record/999999999999998', '{"path":"/fs/d/a.md","versions_forgotten":1,"bytes_forgotten":6,"versions_shared":0,"event":"kb_history_forgotten","project":"wiki","actor":"human","at":1798516549.7265012}');
INSERT INTO format_3.perdure_rows VALUES ('pages/wiki/content/sha256:94d43f6ac9baa02f8dbb25a392fefe508bfaaf026c348057edbd8035c23d747e', '"---\ntype: note\n---\n[new](b.md)"');
INSERT INTO format_3.perdure_rows VALUES ('pages/wiki/holders/sha256:94d43f6ac9baa02f8dbb25a392fefe508bfaaf026c348057edbd8035c23d747e', '{"paths":1,"size_bytes":30}');
INSERT INTO format_3.perdure_rows VALUES ('pages/wiki/log/999999999999996', '{"id":3,"op":"kb.put","path":"/fs/d/a.md","actor":"ann","at":1798516549.7536652,"version":"sha256:94d43f6ac9baa02f8dbb25a392fefe508bfaaf026c348057edbd8035c23d747e","size_bytes":30,"summary":"edited"}');
INSERT INTO format_3.perdure_rows VALUES ('pages/wiki/history/%2Ffs%2Fd%2Fa.md/999999999999996', '{"id":3,"op":"kb.put","path":"/fs/d/a.md","actor":"ann","at":1798516549.7536652,"version":"sha256:94d43f6ac9baa02f8dbb25a392fefe508bfaaf026c348057edbd8035c23d747e","size_bytes":30,"summary":"edited"}');
INSERT INTO format_3.perdure_rows VALUES ('pages/wiki/kept/%2Ffs%2Fd%2Fa.md/sha256:94d43f6ac9baa02f8dbb25a392fefe508bfaaf026c348057edbd8035c23d747e', '3');
INSERT INTO format_3.perdure_rows VALUES ('kb/default/snapshot/first', '{"name":"first","saved_at":1798516549.7583,"clauses":2}');
INSERT INTO format_3.perdure_rows VALUES ('kb/default/saved/first/000000000000000', '[":- op(700, xfx, likes).","ann likes tea.","zpm_source(likes(ann, tea), ann)."]');
INSERT INTO format_3.perdure_rows VALUES ('kb/default/clause/000000000000003', '"bo likes tea."');
INSERT INTO format_3.perdure_rows VALUES ('kb/default/clause/000000000000004', '"tms_justification(bo likes tea, guess)."');
INSERT INTO format_3.perdure_rows VALUES ('kb/default/log/000000000000003', '{"at":1798516549,"entries":[["assert","bo likes tea."],["assert","tms_justification(bo likes tea, guess)."]]}');
INSERT INTO format_3.perdure_rows VALUES ('topic/news/subscriber/clerk%2F1', 'null');
INSERT INTO format_3.perdure_rows VALUES ('queue/jobs/member/clerk%2F1', '"ai"');
INSERT INTO format_3.perdure_rows VALUES ('agent/clerk%2F1/timer/far', '{"name":"far","body":"ring","due":4952116549.824097,"every":60,"cron":null,"zone":null}');
INSERT INTO format_3.perdure_rows VALUES ('dead-letters/item/000000000000000', '{"to":"gone","source":"message","reason":"the agent ''gone'' was deleted","at":1798516549.8303893,"message":{"id":"msg_d7194154046b05639a00","body":"buried","sender":null,"type":"user","priority":"normal","in_reply_to":null,"topic":null,"timer":null,"awaited":false,"keep_reply":false,"streams_replies":false,"sent_at":1798516549.8253512,"metadata":null,"trace":null,"seed":null,"parent":null,"lineage":""},"task":null,"attempts":0}');
INSERT INTO format_3.perdure_rows VALUES ('dead-letters/id/msg_d7194154046b05639a00/000000000000000', 'null');
INSERT INTO format_3.perdure_rows VALUES ('dead-letters/tally', '{"count":1,"next_number":1}');
INSERT INTO format_3.perdure_rows VALUES ('queue-states/jobs', '{"next_number":1,"waiting":1,"assigned":1,"evicted":0,"dropped":0,"joined":true}');
INSERT INTO format_3.perdure_rows VALUES ('agent/clerk%2F1/memory/task', '"task_ed63246545f65552edee@clerk/1"');
INSERT INTO format_3.perdure_rows VALUES ('queue-states/clerk%2F1', '{"next_number":1,"waiting":0,"assigned":1,"evicted":0,"dropped":0,"joined":false}');
INSERT INTO format_3.perdure_rows VALUES ('shelves/agent/clerk%2F1/history', '{"head":0,"tail":0,"oldest":1798516549.8390212,"size_bytes":0}');
INSERT INTO format_3.perdure_rows VALUES ('agent/clerk%2F1/history/000000000000001', '{"result":"result","input_id":"task_ed63246545f65552edee@clerk/1","seed":"089b154a8d81f242cf47","began":1798516549.8376806,"source":"task","type":"task","body":"done","duration":0.001229,"at":1798516549.8390212,"version":1}');
INSERT INTO format_3.perdure_rows VALUES ('queue/clerk%2F1/result/task_ed63246545f65552edee', '{"number":0,"at":1798516549.8396838,"value":{"id":"task_ed63246545f65552edee@clerk/1","ref":"task_ed63246545f65552edee@clerk/1","queue":"clerk/1","body":"done","priority":"medium","status":"completed","sender":null,"notify":false,"agent":"clerk/1","attempts":1,"assigned_at":1798516549.8355494,"finished_at":1798516549.8396502,"result":"result","error":null,"metadata":null,"trace":null,"seed":null,"parent":null,"lineage":""}}');
INSERT INTO format_3.perdure_rows VALUES ('queue/clerk%2F1/result-order/000000000000000', '{"at":1798516549.8396838,"keys":["queue/clerk%2F1/result/task_ed63246545f65552edee"],"size_bytes":382}');
INSERT INTO format_3.perdure_rows VALUES ('shelves/queue/clerk%2F1/result', '{"head":0,"tail":1,"oldest":1798516549.8396838,"size_bytes":382}');
INSERT INTO format_3.perdure_rows VALUES ('agent/clerk%2F1/inbox/000000000000000', '{"id":"msg_45afda8f4cbdd7c55a50","body":"open","sender":"x","type":"user","priority":"normal","in_reply_to":null,"topic":null,"timer":null,"awaited":false,"keep_reply":false,"streams_replies":false,"sent_at":1798516549.8438694,"metadata":null,"trace":null,"seed":null,"parent":null,"lineage":""}');
INSERT INTO format_3.perdure_rows VALUES ('agent/clerk%2F1/receipt/k', '{"number":0,"at":1798516549.8442817,"value":{"digest":"60a0c9ffee12fab4f819ee313ad0aa9a","result":"msg_45afda8f4cbdd7c55a50"}}');
INSERT INTO format_3.perdure_rows VALUES ('agent/clerk%2F1/receipt-order/000000000000000', '{"at":1798516549.8442817,"keys":["agent/clerk%2F1/receipt/k"],"size_bytes":81}');
INSERT INTO format_3.perdure_rows VALUES ('shelves/agent/clerk%2F1/receipt', '{"head":0,"tail":1,"oldest":1798516549.8442817,"size_bytes":81}');
INSERT INTO format_3.perdure_rows VALUES ('wake/agent/clerk%2F1', '["ai",0,false]');
INSERT INTO format_3.perdure_rows VALUES ('agent/clerk%2F1/inbox/000000000000001', '{"id":"msg_b0a6f85915c863f4c501","body":"waiting","sender":null,"type":"user","priority":"normal","in_reply_to":null,"topic":null,"timer":null,"awaited":false,"keep_reply":false,"streams_replies":false,"sent_at":1798516549.8456995,"metadata":null,"trace":null,"seed":null,"parent":null,"lineage":""}');
INSERT INTO format_3.perdure_rows VALUES ('queue/jobs/task/task_8523bae24f2d9755e1f2', '{"id":"task_8523bae24f2d9755e1f2@jobs","ref":"task_8523bae24f2d9755e1f2@jobs","queue":"jobs","body":"shared","priority":"high","status":"pending","sender":null,"notify":false,"agent":null,"attempts":0,"assigned_at":1798516549.8467114,"finished_at":null,"result":null,"error":null,"metadata":null,"trace":null,"seed":null,"parent":null,"lineage":""}');
INSERT INTO format_3.perdure_rows VALUES ('queue/jobs/slot/000000000000000', '{"number":0,"token":"task_8523bae24f2d9755e1f2","priority":"high","assigned_at":1798516549.8467114,"taker":null,"attempts":0,"seed":null,"is_underway":false,"has_stream":false}');
INSERT INTO format_3.perdure_rows VALUES ('wake/queue/jobs', '[null,true,"high"]');
INSERT INTO format_3.perdure_rows VALUES ('steps/5692fbbb759f69e37468/step/pay', '{"number":0,"result":"receipt","effects":[],"name":"pay","seconds":0.000086,"part":0}');
INSERT INTO format_3.perdure_version VALUES (1, 3);
SELECT pg_catalog.setval('format_3.perdure_mail_number_seq', 4, true);
SELECT pg_catalog.setval('format_3.perdure_tokens', 6, true);
ALTER TABLE ONLY format_3.perdure_mail
    ADD CONSTRAINT perdure_mail_pkey PRIMARY KEY (receiver, number);
ALTER TABLE ONLY format_3.perdure_nodes
    ADD CONSTRAINT perdure_nodes_pkey PRIMARY KEY (id);
ALTER TABLE ONLY format_3.perdure_nodes
    ADD CONSTRAINT perdure_nodes_token_key UNIQUE (token);
CREATE UNIQUE INDEX perdure_rows_left_case_idx ON format_3.perdure_rows USING btree ("left"(key, 500), (
CASE
    WHEN (length(key) > 500) THEN sha256((key)::bytea)
    ELSE '\x'::bytea
END));
