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
INSERT INTO format_3.perdure_rows VALUES ('queue/waiter/task/task_5cbfd935753dac80f822', '{"id":"task_5cbfd935753dac80f822@waiter","ref":"task_5cbfd935753dac80f822@waiter","queue":"waiter","body":"ask","priority":"medium","status":"pending","sender":null,"notify":false,"agent":null,"attempts":0,"assigned_at":1798515616.03623,"finished_at":null,"result":null,"error":null,"metadata":null,"trace":null,"seed":null,"parent":null,"lineage":""}');
INSERT INTO format_3.perdure_rows VALUES ('queue/waiter/receipt/ask', '{"number":0,"at":1798515616.036315,"value":{"digest":"8309704c3ff4a8dd3c021ea021f9310d","result":"task_5cbfd935753dac80f822@waiter"}}');
INSERT INTO format_3.perdure_rows VALUES ('queue/waiter/receipt-order/000000000000000', '{"at":1798515616.036315,"keys":["queue/waiter/receipt/ask"],"size_bytes":89}');
INSERT INTO format_3.perdure_rows VALUES ('sweeper/last', '1798515616.036315');
INSERT INTO format_3.perdure_rows VALUES ('agents/waiter', '{"name":"waiter","kind":"waiter","label":"waiter","role":"","skills":[],"status":"idle","state_version":1,"queues":[],"topics":[],"created_at":1798515616.0389125,"metadata":null}');
INSERT INTO format_3.perdure_rows VALUES ('limit/api/grant/0326829d01ae9e06316c', '{"at":1798515616.0488794,"cost":1,"held_until":null}');
INSERT INTO format_3.perdure_rows VALUES ('queue/waiter/task/task_68ce1ed700400b4d467d', '{"id":"task_68ce1ed700400b4d467d@waiter","ref":"task_68ce1ed700400b4d467d@waiter","queue":"waiter","body":"gather","priority":"medium","status":"pending","sender":null,"notify":false,"agent":null,"attempts":0,"assigned_at":1798515616.0498407,"finished_at":null,"result":null,"error":null,"metadata":null,"trace":null,"seed":null,"parent":null,"lineage":""}');
INSERT INTO format_3.perdure_rows VALUES ('queue/waiter/receipt/gather', '{"number":1,"at":1798515616.0499177,"value":{"digest":"f493fcbcd53526879261dd051770ada4","result":"task_68ce1ed700400b4d467d@waiter"}}');
INSERT INTO format_3.perdure_rows VALUES ('queue/waiter/receipt-order/000000000000001', '{"at":1798515616.0499177,"keys":["queue/waiter/receipt/gather"],"size_bytes":89}');
INSERT INTO format_3.perdure_rows VALUES ('shelves/queue/waiter/receipt', '{"head":0,"tail":4,"oldest":1798515616.036315,"size_bytes":356}');
INSERT INTO format_3.perdure_rows VALUES ('queue/waiter/task/task_68ecfe9a4ccef1b8088c', '{"id":"task_68ecfe9a4ccef1b8088c@waiter","ref":"task_68ecfe9a4ccef1b8088c@waiter","queue":"waiter","body":"approval","priority":"medium","status":"pending","sender":null,"notify":false,"agent":null,"attempts":0,"assigned_at":1798515616.057796,"finished_at":null,"result":null,"error":null,"metadata":null,"trace":null,"seed":null,"parent":null,"lineage":""}');
INSERT INTO format_3.perdure_rows VALUES ('queue/waiter/receipt/approval', '{"number":2,"at":1798515616.0578883,"value":{"digest":"551a7210982c8083ba2dd4669d844c7a","result":"task_68ecfe9a4ccef1b8088c@waiter"}}');
INSERT INTO format_3.perdure_rows VALUES ('queue/waiter/receipt-order/000000000000002', '{"at":1798515616.0578883,"keys":["queue/waiter/receipt/approval"],"size_bytes":89}');
INSERT INTO format_3.perdure_rows VALUES ('queue/waiter/slot/000000000000000', '{"number":0,"token":"task_5cbfd935753dac80f822","priority":"medium","assigned_at":1798515616.03623,"taker":"waiter","attempts":0,"seed":"dee858e3e90c10cece07","is_underway":true,"has_stream":true}');
INSERT INTO format_3.perdure_rows VALUES ('agent-states/waiter', '{"inbox_head":0,"inbox_tail":0,"evicted":0,"dropped":0,"failing":0,"last_active":1798515616.239008,"next_timer":null,"held":null,"waits":{"parked":4,"next_turn":"task_68ecfe9a4ccef1b8088c@waiter","next_due":4952115616.180835,"holding":null},"history":{"head":1,"tail":6,"floor":1,"size_bytes":3119,"forgot":false},"has_vectors":true,"counters":{"messages_sent":1,"messages_received":0,"tasks_assigned":0,"tasks_completed":0,"tasks_failed":0,"coordination_events":1,"learning_sessions":0,"status_changes":0}}');
INSERT INTO format_3.perdure_rows VALUES ('queue/waiter/slot/000000000000001', '{"number":1,"token":"task_68ce1ed700400b4d467d","priority":"medium","assigned_at":1798515616.0498407,"taker":"waiter","attempts":0,"seed":"8ea07c40cb532896ea31","is_underway":true,"has_stream":true}');
INSERT INTO format_3.perdure_rows VALUES ('queue/waiter/slot/000000000000002', '{"number":2,"token":"task_68ecfe9a4ccef1b8088c","priority":"medium","assigned_at":1798515616.057796,"taker":"waiter","attempts":0,"seed":"53de51e123e2f6426034","is_underway":true,"has_stream":true}');
INSERT INTO format_3.perdure_rows VALUES ('queue-states/waiter', '{"next_number":4,"waiting":0,"assigned":4,"evicted":0,"dropped":0,"joined":false}');
INSERT INTO format_3.perdure_rows VALUES ('steps/dee858e3e90c10cece07/step/order', '{"number":0,"result":["$perdure.typed",{"total":["$perdure.decimal","20"]},[{"sort":"dataclass","name":"Order","module":"tests.test_formats","fields":"3c732014"}],[[0,0]]],"effects":[["remember",{"key":"ask","value":1}],["emit",{"value":"before"}],["recalled",{"keys":{"ask":null},"saw_all":false,"evolution":null}]],"name":"order","seconds":0.006256,"part":0}');
INSERT INTO format_3.perdure_rows VALUES ('queue/waiter/task/task_4a06c6d22485e6c77e26', '{"id":"task_4a06c6d22485e6c77e26@waiter","ref":"task_4a06c6d22485e6c77e26@waiter","queue":"waiter","body":"sleep","priority":"medium","status":"pending","sender":null,"notify":false,"agent":null,"attempts":0,"assigned_at":1798515616.064369,"finished_at":null,"result":null,"error":null,"metadata":null,"trace":null,"seed":null,"parent":null,"lineage":""}');
INSERT INTO format_3.perdure_rows VALUES ('queue/waiter/receipt/sleep', '{"number":3,"at":1798515616.0644345,"value":{"digest":"bb19c4f244c5f5a95cd6e78943120bc2","result":"task_4a06c6d22485e6c77e26@waiter"}}');
INSERT INTO format_3.perdure_rows VALUES ('queue/waiter/receipt-order/000000000000003', '{"at":1798515616.0644345,"keys":["queue/waiter/receipt/sleep"],"size_bytes":89}');
INSERT INTO format_3.perdure_rows VALUES ('ledger/4/total/490b4d7e7c3d', '{"number":0,"at":1798515616.0656404,"value":{"tokens":5}}');
INSERT INTO format_3.perdure_rows VALUES ('ledger/4/total-order/000000000000000', '{"at":1798515616.0656404,"keys":["ledger/4/total/490b4d7e7c3d"],"size_bytes":12}');
INSERT INTO format_3.perdure_rows VALUES ('shelves/ledger/4/total', '{"head":0,"tail":1,"oldest":1798515616.0656404,"size_bytes":12}');
INSERT INTO format_3.perdure_rows VALUES ('agent/waiter/memory/ask', '1');
INSERT INTO format_3.perdure_rows VALUES ('shelves/agent/waiter/history', '{"head":0,"tail":0,"oldest":1798515616.0857663,"size_bytes":0}');
INSERT INTO format_3.perdure_rows VALUES ('agent/waiter/history/000000000000001', '{"sent":[["message","child","msg_dee858e3e90c10cece07"]],"spent":{"tokens":5},"outcome":"waiting","waits":["ask","ask child"],"input_id":"task_5cbfd935753dac80f822@waiter","seed":"dee858e3e90c10cece07","began":1798515616.0424087,"source":"task","type":"task","body":"ask","duration":0.04319,"steps":{"order":{"number":0,"result":["$perdure.typed",{"total":["$perdure.decimal","20"]},[{"sort":"dataclass","name":"Order","module":"tests.test_formats","fields":"3c732014"}],[[0,0]]],"effects":[["remember",{"key":"ask","value":1}],["emit",{"value":"before"}],["recalled",{"keys":{"ask":null},"saw_all":false,"evolution":null}]],"name":"order","seconds":0.006256,"part":0}},"at":1798515616.0857663,"version":1,"was":{"memory/ask":[]},"now":{"memory/ask":1}}');
INSERT INTO format_3.perdure_rows VALUES ('agent/waiter/parked-input/task_5cbfd935753dac80f822@waiter', '{"id":"task_5cbfd935753dac80f822@waiter","ref":"task_5cbfd935753dac80f822@waiter","queue":"waiter","body":"ask","priority":"medium","status":"pending","sender":null,"notify":false,"agent":null,"attempts":0,"assigned_at":1798515616.03623,"finished_at":null,"result":null,"error":null,"metadata":null,"trace":null,"seed":null,"parent":null,"lineage":""}');
INSERT INTO format_3.perdure_rows VALUES ('steps/dee858e3e90c10cece07/part/000000000000000', '{"wait":{"kind":"ask","name":"ask child","within":[],"digest":null,"shown":""},"version":1,"acts":[{"owner":"","what":"the step ''order''","token":null,"is_required":true},{"owner":"","what":"send ''child''","token":"dee858e3e90c10cece07","is_required":true}],"readings":[],"texts":[],"assigned":[],"failures":[],"seen":{"ask":"902a7e1237f375f9588bac15"},"saw_all":false,"evolution":null}');
INSERT INTO format_3.perdure_rows VALUES ('agent/waiter/child/task_5cbfd935753dac80f822@waiter/msg_dee858e3e90c10cece07', '{"to":"child","is_task":false,"outcome":null,"finisher":null,"status":"completed","is_awaited":true,"is_taken":false,"is_orphan":false}');
INSERT INTO format_3.perdure_rows VALUES ('parked/waiter/task_5cbfd935753dac80f822@waiter', '{"wait":{"agent":"waiter","id":"task_5cbfd935753dac80f822@waiter","kind":"ask","name":"ask child","target":"child","since":1798515616.0858805,"until":null,"hold":false,"version":1},"held":{"source":"task","name":"task_5cbfd935753dac80f822@waiter","row":"agent/waiter/parked-input/task_5cbfd935753dac80f822@waiter","seed":"dee858e3e90c10cece07","began":1798515616.0424087,"failures":0,"holder":null,"places":{},"stepped":true,"streaming":false,"course":{"part":1,"has_children":true,"stale":[],"is_doomed":false,"is_cancelled":false},"error":null,"crashes":0,"conflicts":0},"due":null,"outcome":null,"pending":1,"stops_at":"failure","place":null,"is_withdrawn":false}');
INSERT INTO format_3.perdure_rows VALUES ('agent/waiter/awaited-children/task_5cbfd935753dac80f822@waiter', '["msg_dee858e3e90c10cece07"]');
INSERT INTO format_3.perdure_rows VALUES ('stream/waiter/of/task_5cbfd935753dac80f822@waiter/events/000000000000000', '[["data",["before"]],["waiting",[{"kind":"ask","name":"ask child","target":"child","request":null}]]]');
INSERT INTO format_3.perdure_rows VALUES ('stream/waiter/of/task_5cbfd935753dac80f822@waiter/head', '{"last":2,"counted":2,"is_tentative":false,"has_ended":false}');
INSERT INTO format_3.perdure_rows VALUES ('agents/child', '{"name":"child","kind":"child","label":"child","role":"","skills":[],"status":"idle","state_version":1,"queues":[],"topics":[],"created_at":1798515616.0956507,"metadata":null}');
INSERT INTO format_3.perdure_rows VALUES ('spent/waiter', '{"tokens":20}');
INSERT INTO format_3.perdure_rows VALUES ('queue/waiter/slot/000000000000003', '{"number":3,"token":"task_4a06c6d22485e6c77e26","priority":"medium","assigned_at":1798515616.064369,"taker":"waiter","attempts":0,"seed":"0f0522c784e7d8402765","is_underway":true,"has_stream":true}');
INSERT INTO format_3.perdure_rows VALUES ('shelves/agent/child/history', '{"head":0,"tail":0,"oldest":1798515616.1015918,"size_bytes":0}');
INSERT INTO format_3.perdure_rows VALUES ('agent/child/history/000000000000001', '{"outcome":"waiting","waits":["signal","signal release"],"input_id":"msg_dee858e3e90c10cece07","seed":"11b10ebc8c552cf8a558","began":1798515616.0958943,"source":"message","body":null,"sender":"waiter","duration":0.005622,"at":1798515616.1015918,"version":1}');
INSERT INTO format_3.perdure_rows VALUES ('agent/child/awaited/msg_dee858e3e90c10cece07', 'true');
INSERT INTO format_3.perdure_rows VALUES ('agent/child/parked-input/msg_dee858e3e90c10cece07', '{"id":"msg_dee858e3e90c10cece07","body":null,"sender":"waiter","type":"user","priority":"normal","in_reply_to":null,"topic":null,"timer":null,"awaited":true,"keep_reply":true,"streams_replies":false,"sent_at":1798515616.0849018,"metadata":null,"trace":null,"seed":null,"parent":"task_5cbfd935753dac80f822@waiter","lineage":"490b4d7e7c3d"}');
INSERT INTO format_3.perdure_rows VALUES ('steps/11b10ebc8c552cf8a558/part/000000000000000', '{"wait":{"kind":"signal","name":"signal release","within":[],"digest":null,"shown":""},"version":1,"acts":[],"readings":[],"texts":[],"assigned":[],"failures":[],"seen":{},"saw_all":false,"evolution":null}');
INSERT INTO format_3.perdure_rows VALUES ('parked/child/msg_dee858e3e90c10cece07', '{"wait":{"agent":"child","id":"msg_dee858e3e90c10cece07","kind":"signal","name":"signal release","target":"release","since":1798515616.1032712,"until":null,"hold":false,"version":1},"held":{"source":"message","name":"msg_dee858e3e90c10cece07","row":"agent/child/parked-input/msg_dee858e3e90c10cece07","seed":"11b10ebc8c552cf8a558","began":1798515616.0958943,"holder":null,"streaming":false,"course":{"part":1,"has_children":false,"stale":[],"is_doomed":false,"is_cancelled":false},"stepped":true,"error":null,"failures":0,"crashes":0,"conflicts":0},"due":null,"outcome":null,"pending":0,"stops_at":null,"place":0,"is_withdrawn":false}');
INSERT INTO format_3.perdure_rows VALUES ('agent/child/signal-waiters/release/item/000000000000000', '"msg_dee858e3e90c10cece07"');
INSERT INTO format_3.perdure_rows VALUES ('stream/child/of/msg_dee858e3e90c10cece07/events/000000000000000', '[["waiting",[{"kind":"signal","name":"signal release","target":"release","request":null}]]]');
INSERT INTO format_3.perdure_rows VALUES ('stream/child/of/msg_dee858e3e90c10cece07/head', '{"last":1,"counted":1,"is_tentative":false,"has_ended":false}');
INSERT INTO format_3.perdure_rows VALUES ('steps/8ea07c40cb532896ea31/step/order', '{"number":0,"result":["$perdure.typed",{"total":["$perdure.decimal","20"]},[{"sort":"dataclass","name":"Order","module":"tests.test_formats","fields":"3c732014"}],[[0,0]]],"effects":[["remember",{"key":"gather","value":1}],["emit",{"value":"before"}],["recalled",{"keys":{"gather":null},"saw_all":false,"evolution":null}]],"name":"order","seconds":0.00443,"part":0}');
INSERT INTO format_3.perdure_rows VALUES ('ledger/2/total/2a915d3e6f36', '{"number":0,"at":1798515616.1128705,"value":{"tokens":5}}');
INSERT INTO format_3.perdure_rows VALUES ('ledger/2/total-order/000000000000000', '{"at":1798515616.1128705,"keys":["ledger/2/total/2a915d3e6f36"],"size_bytes":12}');
INSERT INTO format_3.perdure_rows VALUES ('shelves/ledger/2/total', '{"head":0,"tail":1,"oldest":1798515616.1128705,"size_bytes":12}');
INSERT INTO format_3.perdure_rows VALUES ('limit/api/grant/3136e2bdebf6c6a462bb', '{"at":1798515616.097375,"cost":1,"held_until":null}');
INSERT INTO format_3.perdure_rows VALUES ('agent/waiter/memory/gather', '1');
INSERT INTO format_3.perdure_rows VALUES ('stream/waiter/of/task_68ce1ed700400b4d467d@waiter/events/000000000000000', '[["data",["before"]],["waiting",[{"kind":"gather","name":"gather","target":"task_8ea07c40cb532896ea31@child","request":null}]]]');
INSERT INTO format_3.perdure_rows VALUES ('stream/waiter/of/task_68ce1ed700400b4d467d@waiter/head', '{"last":2,"counted":2,"is_tentative":false,"has_ended":false}');
INSERT INTO format_3.perdure_rows VALUES ('agent/child/signal-waiters/release/ends', '{"head":0,"tail":2,"count":2}');
INSERT INTO format_3.perdure_rows VALUES ('agent-states/child', '{"inbox_head":1,"inbox_tail":1,"evicted":0,"dropped":0,"failing":0,"last_active":1798515616.1326618,"next_timer":null,"held":null,"waits":{"parked":2,"next_turn":null,"next_due":null,"holding":null},"history":{"head":1,"tail":3,"floor":1,"size_bytes":532,"forgot":false},"has_vectors":false,"counters":{"messages_sent":0,"messages_received":1,"tasks_assigned":0,"tasks_completed":0,"tasks_failed":0,"coordination_events":0,"learning_sessions":0,"status_changes":0}}');
INSERT INTO format_3.perdure_rows VALUES ('steps/0f0522c784e7d8402765/step/order', '{"number":0,"result":["$perdure.typed",{"total":["$perdure.decimal","20"]},[{"sort":"dataclass","name":"Order","module":"tests.test_formats","fields":"3c732014"}],[[0,0]]],"effects":[["remember",{"key":"sleep","value":1}],["emit",{"value":"before"}],["recalled",{"keys":{"sleep":null},"saw_all":false,"evolution":null}]],"name":"order","seconds":0.002386,"part":0}');
INSERT INTO format_3.perdure_rows VALUES ('limit/api/grant/6d1d3c5fcc3a3672c94a', '{"at":1798515616.2045934,"cost":1,"held_until":null}');
INSERT INTO format_3.perdure_rows VALUES ('agent/waiter/history/000000000000002', '{"sent":[["task","child","task_8ea07c40cb532896ea31@child"]],"spent":{"tokens":5},"outcome":"waiting","waits":["gather","gather"],"input_id":"task_68ce1ed700400b4d467d@waiter","seed":"8ea07c40cb532896ea31","began":1798515616.0890632,"source":"task","type":"task","body":"gather","duration":0.029706,"steps":{"order":{"number":0,"result":["$perdure.typed",{"total":["$perdure.decimal","20"]},[{"sort":"dataclass","name":"Order","module":"tests.test_formats","fields":"3c732014"}],[[0,0]]],"effects":[["remember",{"key":"gather","value":1}],["emit",{"value":"before"}],["recalled",{"keys":{"gather":null},"saw_all":false,"evolution":null}]],"name":"order","seconds":0.00443,"part":0}},"at":1798515616.1189291,"version":1,"was":{"memory/gather":[]},"now":{"memory/gather":1}}');
INSERT INTO format_3.perdure_rows VALUES ('agent/waiter/parked-input/task_68ce1ed700400b4d467d@waiter', '{"id":"task_68ce1ed700400b4d467d@waiter","ref":"task_68ce1ed700400b4d467d@waiter","queue":"waiter","body":"gather","priority":"medium","status":"pending","sender":null,"notify":false,"agent":null,"attempts":0,"assigned_at":1798515616.0498407,"finished_at":null,"result":null,"error":null,"metadata":null,"trace":null,"seed":null,"parent":null,"lineage":""}');
INSERT INTO format_3.perdure_rows VALUES ('steps/8ea07c40cb532896ea31/part/000000000000000', '{"wait":{"kind":"gather","name":"gather","within":[],"digest":"4ceb0bc5de558ba3d9a9eddc4ac26353","shown":"task_8ea07c40cb532896ea31@child"},"version":1,"acts":[{"owner":"","what":"the step ''order''","token":null,"is_required":true},{"owner":"","what":"assign ''child''","token":"8ea07c40cb532896ea31","is_required":true}],"readings":[],"texts":[],"assigned":["task_8ea07c40cb532896ea31@child"],"failures":[],"seen":{"gather":"902a7e1237f375f9588bac15"},"saw_all":false,"evolution":null}');
INSERT INTO format_3.perdure_rows VALUES ('agent/waiter/child/task_68ce1ed700400b4d467d@waiter/task_8ea07c40cb532896ea31@child', '{"to":"child","is_task":true,"outcome":null,"finisher":null,"status":"completed","is_awaited":true,"is_taken":false,"is_orphan":false}');
INSERT INTO format_3.perdure_rows VALUES ('parked/waiter/task_68ce1ed700400b4d467d@waiter', '{"wait":{"agent":"waiter","id":"task_68ce1ed700400b4d467d@waiter","kind":"gather","name":"gather","target":"task_8ea07c40cb532896ea31@child","since":1798515616.1190114,"until":null,"hold":false,"version":1},"held":{"source":"task","name":"task_68ce1ed700400b4d467d@waiter","row":"agent/waiter/parked-input/task_68ce1ed700400b4d467d@waiter","seed":"8ea07c40cb532896ea31","began":1798515616.0890632,"failures":0,"holder":null,"places":{},"stepped":true,"streaming":false,"course":{"part":1,"has_children":true,"stale":[],"is_doomed":false,"is_cancelled":false},"error":null,"crashes":0,"conflicts":0},"due":null,"outcome":null,"pending":1,"stops_at":"failure","place":null,"is_withdrawn":false}');
INSERT INTO format_3.perdure_rows VALUES ('agent/waiter/awaited-children/task_68ce1ed700400b4d467d@waiter', '["task_8ea07c40cb532896ea31@child"]');
INSERT INTO format_3.perdure_rows VALUES ('queue/child/task/task_8ea07c40cb532896ea31', '{"id":"task_8ea07c40cb532896ea31@child","ref":"task_8ea07c40cb532896ea31@child","queue":"child","body":null,"priority":"medium","status":"pending","sender":"waiter","notify":true,"agent":null,"attempts":0,"assigned_at":1798515616.1182306,"finished_at":null,"result":null,"error":null,"metadata":null,"trace":null,"seed":null,"parent":"task_68ce1ed700400b4d467d@waiter","lineage":"2a915d3e6f36"}');
INSERT INTO format_3.perdure_rows VALUES ('queue-states/child', '{"next_number":1,"waiting":0,"assigned":1,"evicted":0,"dropped":0,"joined":false}');
INSERT INTO format_3.perdure_rows VALUES ('agent/child/history/000000000000002', '{"outcome":"waiting","waits":["signal","signal release"],"input_id":"task_8ea07c40cb532896ea31@child","seed":"8b62949fd7d8f6633900","began":1798515616.1298468,"source":"task","type":"task","body":null,"sender":"waiter","duration":0.002751,"at":1798515616.1327055,"version":1}');
INSERT INTO format_3.perdure_rows VALUES ('agent/child/parked-input/task_8ea07c40cb532896ea31@child', '{"id":"task_8ea07c40cb532896ea31@child","ref":"task_8ea07c40cb532896ea31@child","queue":"child","body":null,"priority":"medium","status":"pending","sender":"waiter","notify":true,"agent":null,"attempts":0,"assigned_at":1798515616.1182306,"finished_at":null,"result":null,"error":null,"metadata":null,"trace":null,"seed":null,"parent":"task_68ce1ed700400b4d467d@waiter","lineage":"2a915d3e6f36"}');
INSERT INTO format_3.perdure_rows VALUES ('steps/8b62949fd7d8f6633900/part/000000000000000', '{"wait":{"kind":"signal","name":"signal release","within":[],"digest":null,"shown":""},"version":1,"acts":[],"readings":[],"texts":[],"assigned":[],"failures":[],"seen":{},"saw_all":false,"evolution":null}');
INSERT INTO format_3.perdure_rows VALUES ('queue/child/slot/000000000000000', '{"number":0,"token":"task_8ea07c40cb532896ea31","priority":"medium","assigned_at":1798515616.1182306,"taker":"child","attempts":0,"seed":"8b62949fd7d8f6633900","is_underway":true,"has_stream":true}');
INSERT INTO format_3.perdure_rows VALUES ('limit/api/grant/ac9825917017452d6ee1', '{"at":1798515616.1250184,"cost":1,"held_until":null}');
INSERT INTO format_3.perdure_rows VALUES ('parked/child/task_8ea07c40cb532896ea31@child', '{"wait":{"agent":"child","id":"task_8ea07c40cb532896ea31@child","kind":"signal","name":"signal release","target":"release","since":1798515616.132769,"until":null,"hold":false,"version":1},"held":{"source":"task","name":"task_8ea07c40cb532896ea31@child","row":"agent/child/parked-input/task_8ea07c40cb532896ea31@child","seed":"8b62949fd7d8f6633900","began":1798515616.1298468,"failures":0,"holder":null,"streaming":false,"course":{"part":1,"has_children":false,"stale":[],"is_doomed":false,"is_cancelled":false},"stepped":true,"error":null,"crashes":0,"conflicts":0},"due":null,"outcome":null,"pending":0,"stops_at":null,"place":1,"is_withdrawn":false}');
INSERT INTO format_3.perdure_rows VALUES ('agent/child/signal-waiters/release/item/000000000000001', '"task_8ea07c40cb532896ea31@child"');
INSERT INTO format_3.perdure_rows VALUES ('stream/child/of/task_8ea07c40cb532896ea31@child/events/000000000000000', '[["waiting",[{"kind":"signal","name":"signal release","target":"release","request":null}]]]');
INSERT INTO format_3.perdure_rows VALUES ('stream/child/of/task_8ea07c40cb532896ea31@child/head', '{"last":1,"counted":1,"is_tentative":false,"has_ended":false}');
INSERT INTO format_3.perdure_rows VALUES ('steps/53de51e123e2f6426034/step/order', '{"number":0,"result":["$perdure.typed",{"total":["$perdure.decimal","20"]},[{"sort":"dataclass","name":"Order","module":"tests.test_formats","fields":"3c732014"}],[[0,0]]],"effects":[["remember",{"key":"approval","value":1}],["emit",{"value":"before"}],["recalled",{"keys":{"approval":null},"saw_all":false,"evolution":null}]],"name":"order","seconds":0.006286,"part":0}');
INSERT INTO format_3.perdure_rows VALUES ('ledger/6/total/6740cb215a87', '{"number":0,"at":1798515616.1400523,"value":{"tokens":5}}');
INSERT INTO format_3.perdure_rows VALUES ('ledger/6/total-order/000000000000000', '{"at":1798515616.1400523,"keys":["ledger/6/total/6740cb215a87"],"size_bytes":12}');
INSERT INTO format_3.perdure_rows VALUES ('shelves/ledger/6/total', '{"head":0,"tail":1,"oldest":1798515616.1400523,"size_bytes":12}');
INSERT INTO format_3.perdure_rows VALUES ('agent/waiter/memory/approval', '1');
INSERT INTO format_3.perdure_rows VALUES ('agent/waiter/history/000000000000003', '{"spent":{"tokens":5},"outcome":"waiting","waits":["approval","approval"],"input_id":"task_68ecfe9a4ccef1b8088c@waiter","seed":"53de51e123e2f6426034","began":1798515616.1197324,"source":"task","type":"task","body":"approval","duration":0.056783,"steps":{"order":{"number":0,"result":["$perdure.typed",{"total":["$perdure.decimal","20"]},[{"sort":"dataclass","name":"Order","module":"tests.test_formats","fields":"3c732014"}],[[0,0]]],"effects":[["remember",{"key":"approval","value":1}],["emit",{"value":"before"}],["recalled",{"keys":{"approval":null},"saw_all":false,"evolution":null}]],"name":"order","seconds":0.006286,"part":0}},"at":1798515616.1766505,"version":1,"was":{"memory/approval":[]},"now":{"memory/approval":1}}');
INSERT INTO format_3.perdure_rows VALUES ('agent/waiter/parked-input/task_68ecfe9a4ccef1b8088c@waiter', '{"id":"task_68ecfe9a4ccef1b8088c@waiter","ref":"task_68ecfe9a4ccef1b8088c@waiter","queue":"waiter","body":"approval","priority":"medium","status":"pending","sender":null,"notify":false,"agent":null,"attempts":0,"assigned_at":1798515616.057796,"finished_at":null,"result":null,"error":null,"metadata":null,"trace":null,"seed":null,"parent":null,"lineage":""}');
INSERT INTO format_3.perdure_rows VALUES ('steps/53de51e123e2f6426034/part/000000000000000', '{"wait":{"kind":"approval","name":"approval","within":[],"digest":"d59f34ea413064ced975998ed5bc597e","shown":"{\"total\":[\"$perdure.decimal\",\"20\"]}"},"version":1,"acts":[{"owner":"","what":"the step ''order''","token":null,"is_required":true}],"readings":[],"texts":[],"assigned":[],"failures":[],"seen":{"approval":"902a7e1237f375f9588bac15"},"saw_all":false,"evolution":null}');
INSERT INTO format_3.perdure_rows VALUES ('agent/waiter/due/000004952115616.180834/task_68ecfe9a4ccef1b8088c@waiter', '4952115616.180835');
INSERT INTO format_3.perdure_rows VALUES ('parked/waiter/task_68ecfe9a4ccef1b8088c@waiter', '{"wait":{"agent":"waiter","id":"task_68ecfe9a4ccef1b8088c@waiter","kind":"approval","name":"approval","target":"approval_cf1d7a9d6dd54111e0de@waiter","since":1798515616.180835,"until":4952115616.180835,"hold":false,"version":1},"held":{"source":"task","name":"task_68ecfe9a4ccef1b8088c@waiter","row":"agent/waiter/parked-input/task_68ecfe9a4ccef1b8088c@waiter","seed":"53de51e123e2f6426034","began":1798515616.1197324,"failures":0,"holder":null,"places":{},"stepped":true,"streaming":false,"course":{"part":1,"has_children":false,"stale":[],"is_doomed":false,"is_cancelled":false},"error":null,"crashes":0,"conflicts":0},"due":4952115616.180835,"outcome":null,"pending":0,"stops_at":null,"place":null,"is_withdrawn":false}');
INSERT INTO format_3.perdure_rows VALUES ('approvals/waiter/approval_cf1d7a9d6dd54111e0de', '{"approval":{"id":"approval_cf1d7a9d6dd54111e0de@waiter","agent":"waiter","request":["$perdure.typed",{"total":["$perdure.decimal","20"]},[{"sort":"dataclass","name":"Order","module":"tests.test_formats","fields":"3c732014"}],[[0,0]]],"asked_at":1798515616.180835,"expires_at":4952115616.180835},"turn":"task_68ecfe9a4ccef1b8088c@waiter"}');
INSERT INTO format_3.perdure_rows VALUES ('stream/waiter/of/task_68ecfe9a4ccef1b8088c@waiter/events/000000000000000', '[["data",["before"]],["waiting",[{"kind":"approval","name":"approval","target":"approval_cf1d7a9d6dd54111e0de@waiter","request":["$perdure.typed",{"total":["$perdure.decimal","20"]},[{"sort":"dataclass","name":"Order","module":"tests.test_formats","fields":"3c732014"}],[[0,0]]]}]]]');
INSERT INTO format_3.perdure_rows VALUES ('stream/waiter/of/task_68ecfe9a4ccef1b8088c@waiter/head', '{"last":2,"counted":2,"is_tentative":false,"has_ended":false}');
INSERT INTO format_3.perdure_rows VALUES ('ledger/d/total/dda0f78d7380', '{"number":0,"at":1798515616.230451,"value":{"tokens":5}}');
INSERT INTO format_3.perdure_rows VALUES ('ledger/d/total-order/000000000000000', '{"at":1798515616.230451,"keys":["ledger/d/total/dda0f78d7380"],"size_bytes":12}');
INSERT INTO format_3.perdure_rows VALUES ('shelves/ledger/d/total', '{"head":0,"tail":1,"oldest":1798515616.230451,"size_bytes":12}');
INSERT INTO format_3.perdure_rows VALUES ('agent/waiter/memory/sleep', '1');
INSERT INTO format_3.perdure_rows VALUES ('agent/waiter/history/000000000000004', '{"spent":{"tokens":5},"outcome":"waiting","waits":["sleep","sleep"],"input_id":"task_4a06c6d22485e6c77e26@waiter","seed":"0f0522c784e7d8402765","began":1798515616.1842353,"source":"task","type":"task","body":"sleep","duration":0.054721,"steps":{"order":{"number":0,"result":["$perdure.typed",{"total":["$perdure.decimal","20"]},[{"sort":"dataclass","name":"Order","module":"tests.test_formats","fields":"3c732014"}],[[0,0]]],"effects":[["remember",{"key":"sleep","value":1}],["emit",{"value":"before"}],["recalled",{"keys":{"sleep":null},"saw_all":false,"evolution":null}]],"name":"order","seconds":0.002386,"part":0}},"at":1798515616.2390602,"version":1,"was":{"memory/sleep":[]},"now":{"memory/sleep":1}}');
INSERT INTO format_3.perdure_rows VALUES ('agent/waiter/parked-input/task_4a06c6d22485e6c77e26@waiter', '{"id":"task_4a06c6d22485e6c77e26@waiter","ref":"task_4a06c6d22485e6c77e26@waiter","queue":"waiter","body":"sleep","priority":"medium","status":"pending","sender":null,"notify":false,"agent":null,"attempts":0,"assigned_at":1798515616.064369,"finished_at":null,"result":null,"error":null,"metadata":null,"trace":null,"seed":null,"parent":null,"lineage":""}');
INSERT INTO format_3.perdure_rows VALUES ('steps/0f0522c784e7d8402765/part/000000000000000', '{"wait":{"kind":"sleep","name":"sleep","within":[],"digest":null,"shown":""},"version":1,"acts":[{"owner":"","what":"the step ''order''","token":null,"is_required":true}],"readings":[],"texts":[],"assigned":[],"failures":[],"seen":{"sleep":"902a7e1237f375f9588bac15"},"saw_all":false,"evolution":null}');
INSERT INTO format_3.perdure_rows VALUES ('agent/waiter/due/000004952115616.239140/task_4a06c6d22485e6c77e26@waiter', '4952115616.2391405');
INSERT INTO format_3.perdure_rows VALUES ('parked/waiter/task_4a06c6d22485e6c77e26@waiter', '{"wait":{"agent":"waiter","id":"task_4a06c6d22485e6c77e26@waiter","kind":"sleep","name":"sleep","target":null,"since":1798515616.2391407,"until":4952115616.2391405,"hold":false,"version":1},"held":{"source":"task","name":"task_4a06c6d22485e6c77e26@waiter","row":"agent/waiter/parked-input/task_4a06c6d22485e6c77e26@waiter","seed":"0f0522c784e7d8402765","began":1798515616.1842353,"failures":0,"holder":null,"places":{},"stepped":true,"streaming":false,"course":{"part":1,"has_children":false,"stale":[],"is_doomed":false,"is_cancelled":false},"error":null,"crashes":0,"conflicts":0},"due":4952115616.2391405,"outcome":null,"pending":0,"stops_at":null,"place":null,"is_withdrawn":false}');
INSERT INTO format_3.perdure_rows VALUES ('wake/at/000004952115616/waiter', '["waiter",4952115616.180835,false]');
INSERT INTO format_3.perdure_rows VALUES ('stream/waiter/of/task_4a06c6d22485e6c77e26@waiter/events/000000000000000', '[["data",["before"]],["waiting",[{"kind":"sleep","name":"sleep","target":null,"request":null}]]]');
INSERT INTO format_3.perdure_rows VALUES ('stream/waiter/of/task_4a06c6d22485e6c77e26@waiter/head', '{"last":2,"counted":2,"is_tentative":false,"has_ended":false}');
INSERT INTO format_3.perdure_rows VALUES ('agent/waiter/signals/item/000000000000000', '{"name":"early","value":1,"expires_at":null}');
INSERT INTO format_3.perdure_rows VALUES ('agent/waiter/signals/ends', '{"head":0,"tail":1,"count":1}');
INSERT INTO format_3.perdure_rows VALUES ('agent/waiter/signals-named/early/item/000000000000000', '0');
INSERT INTO format_3.perdure_rows VALUES ('agent/waiter/signals-named/early/ends', '{"head":0,"tail":1,"count":1}');
INSERT INTO format_3.perdure_rows VALUES ('agent/twin/forked', '"16125dc20fd681648d0b"');
INSERT INTO format_3.perdure_rows VALUES ('shelves/queue/clerk%2F1/result', '{"head":0,"tail":1,"oldest":1798515618.0394719,"size_bytes":382}');
INSERT INTO format_3.perdure_rows VALUES ('agent/twin/memory/ask', '1');
INSERT INTO format_3.perdure_rows VALUES ('agent/clerk%2F1/inbox/000000000000000', '{"id":"msg_c3384a863e27ce9f0ead","body":"open","sender":"x","type":"user","priority":"normal","in_reply_to":null,"topic":null,"timer":null,"awaited":false,"keep_reply":false,"streams_replies":false,"sent_at":1798515618.075592,"metadata":null,"trace":null,"seed":null,"parent":null,"lineage":""}');
INSERT INTO format_3.perdure_rows VALUES ('agent/waiter/log/notes/000000000000000', '"tea"');
INSERT INTO format_3.perdure_rows VALUES ('agent/waiter/log-length/notes', '1');
INSERT INTO format_3.perdure_rows VALUES ('agent/waiter/history/000000000000005', '{"at":1798515616.2863677,"version":1,"was":{"log/notes/000000000000000":[],"log-length/notes":[]},"now":{"log/notes/000000000000000":"tea","log-length/notes":1}}');
INSERT INTO format_3.perdure_rows VALUES ('agent/waiter/vectors/log/notes/000000000000000', '{"source":"b28984e9582f5281eb3c9781","model":"2:aelUC/auJPjG1bmDxmw8gac4PI41IuF2","vectors":["f38="]}');
INSERT INTO format_3.perdure_rows VALUES ('agent/waiter/vectors/memory/approval', '{"source":"902a7e1237f375f9588bac15","model":"2:aelUC/auJPjG1bmDxmw8gac4PI41IuF2","vectors":["fwA="]}');
INSERT INTO format_3.perdure_rows VALUES ('agents/twin', '{"name":"twin","kind":"waiter","label":"twin","role":"","skills":[],"status":"terminated","state_version":1,"queues":[],"topics":[],"created_at":1798515616.262315,"metadata":null}');
INSERT INTO format_3.perdure_rows VALUES ('agent/clerk%2F1/receipt/k', '{"number":0,"at":1798515618.0762208,"value":{"digest":"60a0c9ffee12fab4f819ee313ad0aa9a","result":"msg_c3384a863e27ce9f0ead"}}');
INSERT INTO format_3.perdure_rows VALUES ('agent/clerk%2F1/receipt-order/000000000000000', '{"at":1798515618.0762208,"keys":["agent/clerk%2F1/receipt/k"],"size_bytes":81}');
INSERT INTO format_3.perdure_rows VALUES ('shelves/agent/clerk%2F1/receipt', '{"head":0,"tail":1,"oldest":1798515618.0762208,"size_bytes":81}');
INSERT INTO format_3.perdure_rows VALUES ('wake/agent/clerk%2F1', '["ai",0,false]');
INSERT INTO format_3.perdure_rows VALUES ('agent/clerk%2F1/inbox/000000000000001', '{"id":"msg_4b1271d204c88f5d4c85","body":"waiting","sender":null,"type":"user","priority":"normal","in_reply_to":null,"topic":null,"timer":null,"awaited":false,"keep_reply":false,"streams_replies":false,"sent_at":1798515618.0832555,"metadata":null,"trace":null,"seed":null,"parent":null,"lineage":""}');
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
INSERT INTO format_3.perdure_rows VALUES ('pages/wiki/log/999999999999998', '{"id":1,"op":"kb.put","path":"/fs/d/a.md","actor":"ann","at":1798515617.3091068,"version":"sha256:06ffaca77b9e061c99f5e3ff25851ba2a587068b9f16d30b1d1c5e612321fb2a","size_bytes":6,"summary":"created"}');
INSERT INTO format_3.perdure_rows VALUES ('pages/wiki/history/%2Ffs%2Fd%2Fa.md/999999999999998', '{"id":1,"op":"kb.put","path":"/fs/d/a.md","actor":"ann","at":1798515617.3091068,"version":"sha256:06ffaca77b9e061c99f5e3ff25851ba2a587068b9f16d30b1d1c5e612321fb2a","size_bytes":6,"summary":"created"}');
INSERT INTO format_3.perdure_rows VALUES ('kb-states/default', '{"version":2,"next_number":5,"log":{"head":3,"second":5,"tail":5}}');
INSERT INTO format_3.perdure_rows VALUES ('pages/wiki/content/sha256:01c2180e8636321e95f51fd5877abf6d63f5d7b843d3ebd9691bd3881b07314a', '"[old](b.md)"');
INSERT INTO format_3.perdure_rows VALUES ('pages/wiki/holders/sha256:01c2180e8636321e95f51fd5877abf6d63f5d7b843d3ebd9691bd3881b07314a', '{"paths":1,"size_bytes":11}');
INSERT INTO format_3.perdure_rows VALUES ('pages/wiki/log/999999999999997', '{"id":2,"op":"kb.put","path":"/fs/d/a.md","actor":"ann","at":1798515617.3929605,"version":"sha256:01c2180e8636321e95f51fd5877abf6d63f5d7b843d3ebd9691bd3881b07314a","size_bytes":11,"summary":"edited"}');
INSERT INTO format_3.perdure_rows VALUES ('pages/wiki/history/%2Ffs%2Fd%2Fa.md/999999999999997', '{"id":2,"op":"kb.put","path":"/fs/d/a.md","actor":"ann","at":1798515617.3929605,"version":"sha256:01c2180e8636321e95f51fd5877abf6d63f5d7b843d3ebd9691bd3881b07314a","size_bytes":11,"summary":"edited"}');
INSERT INTO format_3.perdure_rows VALUES ('agent-states/clerk%2F1', '{"inbox_head":1,"inbox_tail":2,"evicted":0,"dropped":0,"failing":0,"last_active":1798515618.0385578,"next_timer":4952115617.981713,"held":{"source":"message","name":"msg_c3384a863e27ce9f0ead","row":"agent/clerk%2F1/inbox/000000000000000","seed":"14b973c9cde31c2e4ee5","began":1798515618.108114,"holder":"1647c09e3757","stepped":true},"waits":null,"history":{"head":1,"tail":2,"floor":1,"size_bytes":222,"forgot":false},"has_vectors":false,"counters":{"messages_sent":0,"messages_received":2,"tasks_assigned":0,"tasks_completed":1,"tasks_failed":0,"coordination_events":0,"learning_sessions":1,"status_changes":0}}');
INSERT INTO format_3.perdure_rows VALUES ('agents/clerk%2F1', '{"name":"clerk/1","kind":"ai","label":"clerk/1","role":"Files things","skills":["filing"],"status":"idle","state_version":1,"queues":["jobs"],"topics":["news"],"created_at":1798515616.8161657,"metadata":null}');
INSERT INTO format_3.perdure_rows VALUES ('pages/wiki/child/%2Ffs%2Fd/a.md', '{"path":"/fs/d/a.md","type":"file","size_bytes":30,"children":0}');
INSERT INTO format_3.perdure_rows VALUES ('projects/wiki', '{"origin":"e3ae58ca6de2b68166bc","rows":3,"bytes_used":51,"edition":2,"reread_to":null}');
INSERT INTO format_3.perdure_rows VALUES ('pages/wiki/track/%2Ffs%2Fd%2Fa.md', '{"rows":3,"newest":3,"reviewed":null}');
INSERT INTO format_3.perdure_rows VALUES ('pages/wiki/page/fs/d/a.md', '{"path":"/fs/d/a.md","version":"sha256:94d43f6ac9baa02f8dbb25a392fefe508bfaaf026c348057edbd8035c23d747e","size_bytes":30,"actor":"ann","at":1798515617.611448,"title":"a.md","frontmatter":{"type":"note","title":null,"description":null,"status":null,"tags":[],"stale_after":null},"trust":"unverified","links":["/fs/d/b.md"],"findings":[]}');
INSERT INTO format_3.perdure_rows VALUES ('pages/wiki/kept/%2Ffs%2Fd%2Fa.md/sha256:01c2180e8636321e95f51fd5877abf6d63f5d7b843d3ebd9691bd3881b07314a', '2');
INSERT INTO format_3.perdure_rows VALUES ('pages/wiki/link/b/%2Ffs%2Fd%2Fa.md', '"/fs/d/a.md"');
INSERT INTO format_3.perdure_rows VALUES ('page-audits/wiki/count', '1');
INSERT INTO format_3.perdure_rows VALUES ('page-audits/wiki/record/999999999999998', '{"path":"/fs/d/a.md","versions_forgotten":1,"bytes_forgotten":6,"versions_shared":0,"event":"kb_history_forgotten","project":"wiki","actor":"human","at":1798515617.422691}');
INSERT INTO format_3.perdure_rows VALUES ('pages/wiki/content/sha256:94d43f6ac9baa02f8dbb25a392fefe508bfaaf026c348057edbd8035c23d747e', '"---\ntype: note\n---\n[new](b.md)"');
INSERT INTO format_3.perdure_rows VALUES ('pages/wiki/holders/sha256:94d43f6ac9baa02f8dbb25a392fefe508bfaaf026c348057edbd8035c23d747e', '{"paths":1,"size_bytes":30}');
INSERT INTO format_3.perdure_rows VALUES ('pages/wiki/log/999999999999996', '{"id":3,"op":"kb.put","path":"/fs/d/a.md","actor":"ann","at":1798515617.611448,"version":"sha256:94d43f6ac9baa02f8dbb25a392fefe508bfaaf026c348057edbd8035c23d747e","size_bytes":30,"summary":"edited"}');
INSERT INTO format_3.perdure_rows VALUES ('pages/wiki/history/%2Ffs%2Fd%2Fa.md/999999999999996', '{"id":3,"op":"kb.put","path":"/fs/d/a.md","actor":"ann","at":1798515617.611448,"version":"sha256:94d43f6ac9baa02f8dbb25a392fefe508bfaaf026c348057edbd8035c23d747e","size_bytes":30,"summary":"edited"}');
INSERT INTO format_3.perdure_rows VALUES ('pages/wiki/kept/%2Ffs%2Fd%2Fa.md/sha256:94d43f6ac9baa02f8dbb25a392fefe508bfaaf026c348057edbd8035c23d747e', '3');
INSERT INTO format_3.perdure_rows VALUES ('kb/default/snapshot/first', '{"name":"first","saved_at":1798515617.6406875,"clauses":2}');
INSERT INTO format_3.perdure_rows VALUES ('kb/default/saved/first/000000000000000', '[":- op(700, xfx, likes).","ann likes tea.","zpm_source(likes(ann, tea), ann)."]');
INSERT INTO format_3.perdure_rows VALUES ('kb/default/clause/000000000000003', '"bo likes tea."');
INSERT INTO format_3.perdure_rows VALUES ('kb/default/clause/000000000000004', '"tms_justification(bo likes tea, guess)."');
INSERT INTO format_3.perdure_rows VALUES ('kb/default/log/000000000000003', '{"at":1798515617,"entries":[["assert","bo likes tea."],["assert","tms_justification(bo likes tea, guess)."]]}');
INSERT INTO format_3.perdure_rows VALUES ('topic/news/subscriber/clerk%2F1', 'null');
INSERT INTO format_3.perdure_rows VALUES ('queue/jobs/member/clerk%2F1', '"ai"');
INSERT INTO format_3.perdure_rows VALUES ('agent/clerk%2F1/timer/far', '{"name":"far","body":"ring","due":4952115617.981713,"every":60,"cron":null,"zone":null}');
INSERT INTO format_3.perdure_rows VALUES ('dead-letters/item/000000000000000', '{"to":"gone","source":"message","reason":"the agent ''gone'' was deleted","at":1798515618.0040348,"message":{"id":"msg_ea5ddd59e5af22411fa9","body":"buried","sender":null,"type":"user","priority":"normal","in_reply_to":null,"topic":null,"timer":null,"awaited":false,"keep_reply":false,"streams_replies":false,"sent_at":1798515617.9911509,"metadata":null,"trace":null,"seed":null,"parent":null,"lineage":""},"task":null,"attempts":0}');
INSERT INTO format_3.perdure_rows VALUES ('dead-letters/id/msg_ea5ddd59e5af22411fa9/000000000000000', 'null');
INSERT INTO format_3.perdure_rows VALUES ('dead-letters/tally', '{"count":1,"next_number":1}');
INSERT INTO format_3.perdure_rows VALUES ('agent/clerk%2F1/memory/task', '"task_5942933473fe3d32cf6e@clerk/1"');
INSERT INTO format_3.perdure_rows VALUES ('queue-states/clerk%2F1', '{"next_number":1,"waiting":0,"assigned":1,"evicted":0,"dropped":0,"joined":false}');
INSERT INTO format_3.perdure_rows VALUES ('shelves/agent/clerk%2F1/history', '{"head":0,"tail":0,"oldest":1798515618.038607,"size_bytes":0}');
INSERT INTO format_3.perdure_rows VALUES ('agent/clerk%2F1/history/000000000000001', '{"result":"result","input_id":"task_5942933473fe3d32cf6e@clerk/1","seed":"c5e142c0b8e5f2272031","began":1798515618.0364127,"source":"task","type":"task","body":"done","duration":0.002054,"at":1798515618.038607,"version":1}');
INSERT INTO format_3.perdure_rows VALUES ('queue/clerk%2F1/result/task_5942933473fe3d32cf6e', '{"number":0,"at":1798515618.0394719,"value":{"id":"task_5942933473fe3d32cf6e@clerk/1","ref":"task_5942933473fe3d32cf6e@clerk/1","queue":"clerk/1","body":"done","priority":"medium","status":"completed","sender":null,"notify":false,"agent":"clerk/1","attempts":1,"assigned_at":1798515618.0265386,"finished_at":1798515618.0394359,"result":"result","error":null,"metadata":null,"trace":null,"seed":null,"parent":null,"lineage":""}}');
INSERT INTO format_3.perdure_rows VALUES ('queue/clerk%2F1/result-order/000000000000000', '{"at":1798515618.0394719,"keys":["queue/clerk%2F1/result/task_5942933473fe3d32cf6e"],"size_bytes":382}');
INSERT INTO format_3.perdure_rows VALUES ('queue-states/jobs', '{"next_number":1,"waiting":1,"assigned":1,"evicted":0,"dropped":0,"joined":true}');
INSERT INTO format_3.perdure_rows VALUES ('queue/jobs/task/task_a9b8dee46c9d8c275f9d', '{"id":"task_a9b8dee46c9d8c275f9d@jobs","ref":"task_a9b8dee46c9d8c275f9d@jobs","queue":"jobs","body":"shared","priority":"high","status":"pending","sender":null,"notify":false,"agent":null,"attempts":0,"assigned_at":1798515618.095293,"finished_at":null,"result":null,"error":null,"metadata":null,"trace":null,"seed":null,"parent":null,"lineage":""}');
INSERT INTO format_3.perdure_rows VALUES ('queue/jobs/slot/000000000000000', '{"number":0,"token":"task_a9b8dee46c9d8c275f9d","priority":"high","assigned_at":1798515618.095293,"taker":null,"attempts":0,"seed":null,"is_underway":false,"has_stream":false}');
INSERT INTO format_3.perdure_rows VALUES ('wake/queue/jobs', '[null,true,"high"]');
INSERT INTO format_3.perdure_rows VALUES ('steps/14b973c9cde31c2e4ee5/step/pay', '{"number":0,"result":"receipt","effects":[],"name":"pay","seconds":0.001118,"part":0}');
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
