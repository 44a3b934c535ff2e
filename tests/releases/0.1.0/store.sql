BEGIN TRANSACTION;
CREATE TABLE attempts (
    job INTEGER NOT NULL,
    attempt INTEGER NOT NULL,
    record TEXT NOT NULL,
    PRIMARY KEY (job, attempt)
) STRICT;
INSERT INTO "attempts" VALUES(3,0,'{"id":3,"owner":{"uid":20000,"name":"ada","gid":20000,"group":"ada"},"submitted_at":1798574293915,"spec":{"name":"fit","ask":{"account":"vision","time":{"limit":300000},"memory":{"total":300},"gpus":[{"per":"node","count":1,"kinds":["a100"]}]},"resume":{"most_restarts":10},"warning":{"signal":10,"lead":10000,"to_batch":true},"work_dir":"/tmp/conformance.MT0S6Q/folder","comment":"première","command":"/tmp/conformance.MT0S6Q/folder/fit.sh","submit_dir":"/tmp/conformance.MT0S6Q/folder","submit_line":"sbatch fit.sh a"},"demand":{"partition":"gpu","account":"vision","tasks":1,"cpus":1,"memory":300,"gpus":[{"count":1,"kinds":["a100"],"least_memory":null}],"time_limit":300000},"state":{"ended":{"at":1798574294052,"outcome":"requeued","exit":{"signal":15},"usage":{"user_cpu":0,"system_cpu":14,"peak_bytes":26087424,"oom_kills":0},"cause":null,"run":{"started_at":1798574293915,"allocation":{"node":"node1","other_nodes":[],"cores":[],"gpus":[{"id":"device-195:0","node":null,"index":0,"kind":"a100"}],"shards":null,"reservation":null,"borrowed":false,"guessed":false},"boot":"d520d368-d850-49de-8187-fc1bbd76d240","stopping":"requeue","full_limit":null},"fault":null}}}');
CREATE TABLE bookings (
    id INTEGER PRIMARY KEY,
    starts INTEGER NOT NULL,
    ends INTEGER NOT NULL,
    record TEXT NOT NULL
) STRICT;
INSERT INTO "bookings" VALUES(1,1798574295000,1798577895000,'{"id":1,"series":null,"name":null,"note":"a deadline","holder":{"person":[{"uid":20001,"name":"bob"},["bob","users"]]},"made_by":{"uid":20001,"name":"bob"},"made_at":1798574295451,"origin":null,"period":{"from":1798574295000,"until":1798577895000},"wish":{"cards":["device-195:1"],"gpus":[],"cpus":null,"memory":null,"node":null},"node":"node1","cards":[{"id":"device-195:1","node":null,"index":1,"kind":"a100"}],"cpus":4,"memory":2048,"standing":"confirmed","guarantee":null,"exemption":null,"claimed_at":1798574295451,"used":false,"revision":0}');
INSERT INTO "bookings" VALUES(2,1798574295000,1798577895000,'{"id":2,"series":null,"name":null,"note":"","holder":{"person":[{"uid":20000,"name":"ada"},["ada","users","vision"]]},"made_by":{"uid":20000,"name":"ada"},"made_at":1798574295538,"origin":null,"period":{"from":1798574295000,"until":1798577895000},"wish":{"cards":["device-195:1"],"gpus":[],"cpus":null,"memory":null,"node":null},"node":"node1","cards":[],"cpus":4,"memory":2048,"standing":"waiting","guarantee":null,"exemption":null,"claimed_at":1798574295538,"used":false,"revision":0}');
INSERT INTO "bookings" VALUES(3,1798588800000,1798675200000,'{"id":3,"series":null,"name":"weekly","note":"","holder":{"person":[{"uid":20000,"name":"ada"},["ada","users","vision"]]},"made_by":{"uid":20000,"name":"ada"},"made_at":1798574295609,"origin":null,"period":{"from":1798588800000,"until":1798675200000},"wish":{"cards":[],"gpus":[],"cpus":2,"memory":null,"node":null},"node":"node1","cards":[],"cpus":2,"memory":1024,"standing":"confirmed","guarantee":null,"exemption":null,"claimed_at":1798574295609,"used":false,"revision":0}');
CREATE TABLE events (
    job INTEGER NOT NULL,
    at INTEGER NOT NULL,
    event TEXT NOT NULL
) STRICT;
INSERT INTO "events" VALUES(1,1798574291802,'{"created":{"id":1,"owner":{"uid":20000,"name":"ada","gid":20000,"group":"ada"},"submitted_at":1798574291802,"spec":{"name":"wrap","ask":{"gpus":[{"per":"node","count":1,"kinds":[]}]},"work_dir":"/tmp/conformance.MT0S6Q/folder","mail":{"user":"ada@lab.example","events":["END"]},"submit_dir":"/tmp/conformance.MT0S6Q/folder","submit_line":"sbatch --wait --array=1-2%1 --wrap sleep 1 --gres=gpu:1 --mail-type=END --mail-user=ada@lab.example"},"demand":{"partition":"gpu","account":"vision","tasks":1,"cpus":1,"memory":200,"memory_per_cpu":200,"gpus":[{"count":1,"kinds":[],"least_memory":null}],"time_limit":86400000},"array":{"id":1,"tasks":{"folded":"1-2"},"throttle":1,"shape":{"count":2,"min":1,"max":2,"step":1}},"state":"pending"}}');
INSERT INTO "events" VALUES(1,1798574291802,'{"tasks_left":"1"}');
INSERT INTO "events" VALUES(2,1798574291802,'{"created":{"id":2,"owner":{"uid":20000,"name":"ada","gid":20000,"group":"ada"},"submitted_at":1798574291802,"spec":{"name":"wrap","ask":{"gpus":[{"per":"node","count":1,"kinds":[]}]},"work_dir":"/tmp/conformance.MT0S6Q/folder","mail":{"user":"ada@lab.example","events":["END"]},"submit_dir":"/tmp/conformance.MT0S6Q/folder","submit_line":"sbatch --wait --array=1-2%1 --wrap sleep 1 --gres=gpu:1 --mail-type=END --mail-user=ada@lab.example"},"demand":{"partition":"gpu","account":"vision","tasks":1,"cpus":1,"memory":200,"memory_per_cpu":200,"gpus":[{"count":1,"kinds":[],"least_memory":null}],"time_limit":86400000},"array":{"id":1,"tasks":{"one":1},"throttle":1,"shape":{"count":2,"min":1,"max":2,"step":1}},"state":"pending"}}');
INSERT INTO "events" VALUES(2,1798574291802,'{"started":[{"started_at":1798574291802,"allocation":{"node":"node1","other_nodes":[],"cores":[],"gpus":[{"id":"device-195:0","node":null,"index":0,"kind":"a100"}],"shards":null,"reservation":null,"borrowed":false,"guessed":false},"boot":"d520d368-d850-49de-8187-fc1bbd76d240","stopping":null,"full_limit":null},86400000]}');
INSERT INTO "events" VALUES(2,1798574292821,'{"ended":{"at":1798574292821,"outcome":"completed","exit":{"code":0},"usage":{"user_cpu":2,"system_cpu":0,"peak_bytes":12550144,"oom_kills":0},"cause":null,"run":null,"fault":null}}');
INSERT INTO "events" VALUES(1,1798574292821,'{"unfolded":2}');
INSERT INTO "events" VALUES(1,1798574292821,'{"started":[{"started_at":1798574292821,"allocation":{"node":"node1","other_nodes":[],"cores":[],"gpus":[{"id":"device-195:0","node":null,"index":0,"kind":"a100"}],"shards":null,"reservation":null,"borrowed":false,"guessed":false},"boot":"d520d368-d850-49de-8187-fc1bbd76d240","stopping":null,"full_limit":null},86400000]}');
INSERT INTO "events" VALUES(1,1798574293842,'{"ended":{"at":1798574293842,"outcome":"completed","exit":{"code":0},"usage":{"user_cpu":0,"system_cpu":2,"peak_bytes":12566528,"oom_kills":0},"cause":null,"run":null,"fault":null}}');
INSERT INTO "events" VALUES(3,1798574293915,'{"created":{"id":3,"owner":{"uid":20000,"name":"ada","gid":20000,"group":"ada"},"submitted_at":1798574293915,"spec":{"name":"fit","ask":{"account":"vision","time":{"limit":300000},"memory":{"total":300},"gpus":[{"per":"node","count":1,"kinds":["a100"]}]},"resume":{"most_restarts":10},"warning":{"signal":10,"lead":10000,"to_batch":true},"work_dir":"/tmp/conformance.MT0S6Q/folder","comment":"première","command":"/tmp/conformance.MT0S6Q/folder/fit.sh","submit_dir":"/tmp/conformance.MT0S6Q/folder","submit_line":"sbatch fit.sh a"},"demand":{"partition":"gpu","account":"vision","tasks":1,"cpus":1,"memory":300,"gpus":[{"count":1,"kinds":["a100"],"least_memory":null}],"time_limit":300000},"state":"pending"}}');
INSERT INTO "events" VALUES(3,1798574293915,'{"started":[{"started_at":1798574293915,"allocation":{"node":"node1","other_nodes":[],"cores":[],"gpus":[{"id":"device-195:0","node":null,"index":0,"kind":"a100"}],"shards":null,"reservation":null,"borrowed":false,"guessed":false},"boot":"d520d368-d850-49de-8187-fc1bbd76d240","stopping":null,"full_limit":null},300000]}');
INSERT INTO "events" VALUES(3,1798574294046,'{"stopping":"requeue"}');
INSERT INTO "events" VALUES(3,1798574294052,'{"ended":{"at":1798574294052,"outcome":"requeued","exit":{"signal":15},"usage":{"user_cpu":0,"system_cpu":14,"peak_bytes":26087424,"oom_kills":0},"cause":null,"run":null,"fault":null}}');
INSERT INTO "events" VALUES(3,1798574294052,'"requeued"');
INSERT INTO "events" VALUES(3,1798574294052,'{"started":[{"started_at":1798574294052,"allocation":{"node":"node1","other_nodes":[],"cores":[],"gpus":[{"id":"device-195:0","node":null,"index":0,"kind":"a100"}],"shards":null,"reservation":null,"borrowed":false,"guessed":false},"boot":"d520d368-d850-49de-8187-fc1bbd76d240","stopping":null,"full_limit":null},300000]}');
INSERT INTO "events" VALUES(4,1798574295252,'{"created":{"id":4,"owner":{"uid":20001,"name":"bob","gid":20001,"group":"bob"},"submitted_at":1798574295252,"spec":{"name":"wrap","ask":{"partitions":["study"],"constraint":{"text":"a100","alternatives":[["a100"]]}},"dependencies":{"terms":[{"condition":{"ended":{"id":3,"tasks":null,"step":null}},"verdict":"open"}],"any":false,"cancel_if_never":false},"work_dir":"/tmp/conformance.MT0S6Q/folder","submit_dir":"/tmp/conformance.MT0S6Q/folder","submit_line":"sbatch --hold --dependency=afterany:3 --partition=study --constraint=a100 --export=ALL,WORD=kept --wrap echo $WORD"},"demand":{"partition":"study","account":"default","tasks":1,"cpus":1,"memory":200,"memory_per_cpu":200,"gpus":[],"time_limit":86400000},"hold":"owner","state":"pending"}}');
INSERT INTO "events" VALUES(5,1798574295303,'{"created":{"id":5,"owner":{"uid":20001,"name":"bob","gid":20001,"group":"bob"},"submitted_at":1798574295303,"spec":{"name":"python3","mode":"interactive","ask":{"memory":{"total":20}},"work_dir":"/tmp/conformance.MT0S6Q/folder","command":"python3","submit_dir":"/tmp/conformance.MT0S6Q/folder","submit_line":"srun --mem=20M python3 -c b\"x\" * (200 << 20)"},"demand":{"partition":"gpu","account":"default","tasks":1,"cpus":1,"memory":20,"gpus":[],"time_limit":86400000},"state":"pending"}}');
INSERT INTO "events" VALUES(5,1798574295303,'{"started":[{"started_at":1798574295303,"allocation":{"node":"node1","other_nodes":[],"cores":[],"gpus":[],"shards":null,"reservation":null,"borrowed":false,"guessed":false},"boot":"d520d368-d850-49de-8187-fc1bbd76d240","stopping":null,"full_limit":null},86400000]}');
INSERT INTO "events" VALUES(5,1798574295392,'{"ended":{"at":1798574295392,"outcome":"out_of_memory","exit":{"signal":9},"usage":{"user_cpu":17,"system_cpu":12,"peak_bytes":26136576,"oom_kills":1},"cause":null,"run":null,"fault":null}}');
INSERT INTO "events" VALUES(3,1798574298182,'{"ended":{"at":1798574298178,"outcome":"failed","exit":{"code":3},"usage":{"user_cpu":11,"system_cpu":38,"peak_bytes":25964544,"oom_kills":0},"cause":null,"run":null,"fault":null}}');
INSERT INTO "events" VALUES(4,1798574298182,'{"judged":[{"met":1798574298182}]}');
CREATE TABLE intents (
    mark TEXT PRIMARY KEY,
    at INTEGER NOT NULL,
    record TEXT NOT NULL
) STRICT;
CREATE TABLE jobs (
    id INTEGER PRIMARY KEY,
    submission INTEGER NOT NULL,
    task INTEGER,
    uid INTEGER NOT NULL,
    submitted INTEGER NOT NULL,
    ended INTEGER,
    name TEXT NOT NULL,
    completed INTEGER NOT NULL,
    record TEXT NOT NULL
) STRICT;
INSERT INTO "jobs" VALUES(1,1,2,20000,1798574291802,1798574293842,'wrap',1,'{"id":1,"owner":{"uid":20000,"name":"ada","gid":20000,"group":"ada"},"submitted_at":1798574291802,"spec":{"name":"wrap","ask":{"gpus":[{"per":"node","count":1,"kinds":[]}]},"work_dir":"/tmp/conformance.MT0S6Q/folder","mail":{"user":"ada@lab.example","events":["END"]},"submit_dir":"/tmp/conformance.MT0S6Q/folder","submit_line":"sbatch --wait --array=1-2%1 --wrap sleep 1 --gres=gpu:1 --mail-type=END --mail-user=ada@lab.example"},"demand":{"partition":"gpu","account":"vision","tasks":1,"cpus":1,"memory":200,"memory_per_cpu":200,"gpus":[{"count":1,"kinds":[],"least_memory":null}],"time_limit":86400000},"array":{"id":1,"tasks":{"one":2},"throttle":1,"shape":{"count":2,"min":1,"max":2,"step":1}},"state":{"ended":{"at":1798574293842,"outcome":"completed","exit":{"code":0},"usage":{"user_cpu":0,"system_cpu":2,"peak_bytes":12566528,"oom_kills":0},"cause":null,"run":{"started_at":1798574292821,"allocation":{"node":"node1","other_nodes":[],"cores":[],"gpus":[{"id":"device-195:0","node":null,"index":0,"kind":"a100"}],"shards":null,"reservation":null,"borrowed":false,"guessed":false},"boot":"d520d368-d850-49de-8187-fc1bbd76d240","stopping":null,"full_limit":null},"fault":null}}}');
INSERT INTO "jobs" VALUES(2,1,1,20000,1798574291802,1798574292821,'wrap',1,'{"id":2,"owner":{"uid":20000,"name":"ada","gid":20000,"group":"ada"},"submitted_at":1798574291802,"spec":{"name":"wrap","ask":{"gpus":[{"per":"node","count":1,"kinds":[]}]},"work_dir":"/tmp/conformance.MT0S6Q/folder","mail":{"user":"ada@lab.example","events":["END"]},"submit_dir":"/tmp/conformance.MT0S6Q/folder","submit_line":"sbatch --wait --array=1-2%1 --wrap sleep 1 --gres=gpu:1 --mail-type=END --mail-user=ada@lab.example"},"demand":{"partition":"gpu","account":"vision","tasks":1,"cpus":1,"memory":200,"memory_per_cpu":200,"gpus":[{"count":1,"kinds":[],"least_memory":null}],"time_limit":86400000},"array":{"id":1,"tasks":{"one":1},"throttle":1,"shape":{"count":2,"min":1,"max":2,"step":1}},"state":{"ended":{"at":1798574292821,"outcome":"completed","exit":{"code":0},"usage":{"user_cpu":2,"system_cpu":0,"peak_bytes":12550144,"oom_kills":0},"cause":null,"run":{"started_at":1798574291802,"allocation":{"node":"node1","other_nodes":[],"cores":[],"gpus":[{"id":"device-195:0","node":null,"index":0,"kind":"a100"}],"shards":null,"reservation":null,"borrowed":false,"guessed":false},"boot":"d520d368-d850-49de-8187-fc1bbd76d240","stopping":null,"full_limit":null},"fault":null}}}');
INSERT INTO "jobs" VALUES(3,3,NULL,20000,1798574293915,1798574298178,'fit',0,'{"id":3,"owner":{"uid":20000,"name":"ada","gid":20000,"group":"ada"},"submitted_at":1798574293915,"spec":{"name":"fit","ask":{"account":"vision","time":{"limit":300000},"memory":{"total":300},"gpus":[{"per":"node","count":1,"kinds":["a100"]}]},"resume":{"most_restarts":10},"warning":{"signal":10,"lead":10000,"to_batch":true},"work_dir":"/tmp/conformance.MT0S6Q/folder","comment":"première","command":"/tmp/conformance.MT0S6Q/folder/fit.sh","submit_dir":"/tmp/conformance.MT0S6Q/folder","submit_line":"sbatch fit.sh a"},"demand":{"partition":"gpu","account":"vision","tasks":1,"cpus":1,"memory":300,"gpus":[{"count":1,"kinds":["a100"],"least_memory":null}],"time_limit":300000},"state":{"ended":{"at":1798574298178,"outcome":"failed","exit":{"code":3},"usage":{"user_cpu":11,"system_cpu":38,"peak_bytes":25964544,"oom_kills":0},"cause":null,"run":{"started_at":1798574294052,"allocation":{"node":"node1","other_nodes":[],"cores":[],"gpus":[{"id":"device-195:0","node":null,"index":0,"kind":"a100"}],"shards":null,"reservation":null,"borrowed":false,"guessed":false},"boot":"d520d368-d850-49de-8187-fc1bbd76d240","stopping":null,"full_limit":null},"fault":null}},"restarts":1}');
INSERT INTO "jobs" VALUES(4,4,NULL,20001,1798574295252,NULL,'wrap',0,'{"id":4,"owner":{"uid":20001,"name":"bob","gid":20001,"group":"bob"},"submitted_at":1798574295252,"spec":{"name":"wrap","ask":{"partitions":["study"],"constraint":{"text":"a100","alternatives":[["a100"]]}},"dependencies":{"terms":[{"condition":{"ended":{"id":3,"tasks":null,"step":null}},"verdict":{"met":1798574298182}}],"any":false,"cancel_if_never":false},"work_dir":"/tmp/conformance.MT0S6Q/folder","submit_dir":"/tmp/conformance.MT0S6Q/folder","submit_line":"sbatch --hold --dependency=afterany:3 --partition=study --constraint=a100 --export=ALL,WORD=kept --wrap echo $WORD"},"demand":{"partition":"study","account":"default","tasks":1,"cpus":1,"memory":200,"memory_per_cpu":200,"gpus":[],"time_limit":86400000},"hold":"owner","state":"pending"}');
INSERT INTO "jobs" VALUES(5,5,NULL,20001,1798574295303,1798574295392,'python3',0,'{"id":5,"owner":{"uid":20001,"name":"bob","gid":20001,"group":"bob"},"submitted_at":1798574295303,"spec":{"name":"python3","mode":"interactive","ask":{"memory":{"total":20}},"work_dir":"/tmp/conformance.MT0S6Q/folder","command":"python3","submit_dir":"/tmp/conformance.MT0S6Q/folder","submit_line":"srun --mem=20M python3 -c b\"x\" * (200 << 20)"},"demand":{"partition":"gpu","account":"default","tasks":1,"cpus":1,"memory":20,"gpus":[],"time_limit":86400000},"state":{"ended":{"at":1798574295392,"outcome":"out_of_memory","exit":{"signal":9},"usage":{"user_cpu":17,"system_cpu":12,"peak_bytes":26136576,"oom_kills":1},"cause":null,"run":{"started_at":1798574295303,"allocation":{"node":"node1","other_nodes":[],"cores":[],"gpus":[],"shards":null,"reservation":null,"borrowed":false,"guessed":false},"boot":"d520d368-d850-49de-8187-fc1bbd76d240","stopping":null,"full_limit":null},"fault":null}}}');
CREATE TABLE keys (
    uid INTEGER NOT NULL,
    fingerprint TEXT NOT NULL,
    record TEXT NOT NULL,
    PRIMARY KEY (uid, fingerprint)
) STRICT;
INSERT INTO "keys" VALUES(20000,'SHA256:u9XNDfrety8zjDLtnbSyAMPT1+E31Z6qrSaKnXepejU','{"owner":{"uid":20000,"name":"ada"},"key":{"kind":"ssh-ed25519","data":"AAAAC3NzaC1lZDI1NTE5AAAAIDtL7nvu+48Bd2Y+cN1leOkWGYCMZhQYjrXTuFHB75Hv","comment":"laptop@laptop","fingerprint":"SHA256:u9XNDfrety8zjDLtnbSyAMPT1+E31Z6qrSaKnXepejU"},"added":1798574296012}');
CREATE TABLE log (
    id INTEGER PRIMARY KEY,
    stands INTEGER NOT NULL,
    record TEXT NOT NULL
) STRICT;
INSERT INTO "log" VALUES(1,0,'{"id":1,"at":1798574294049,"by":"root","what":"requeued ada''s job 3","reason":"","ruling":null}');
INSERT INTO "log" VALUES(2,0,'{"id":2,"at":1798574296012,"by":"ada","what":"added 1 SSH key for ada: SHA256:u9XNDfrety8zjDLtnbSyAMPT1+E31Z6qrSaKnXepejU","reason":"","ruling":null}');
INSERT INTO "log" VALUES(3,0,'{"id":3,"at":1798574297252,"by":"dee","what":"Dee (dee) asked for access as a student, in account vision, with supervisor ada, until 27 Jun 2027","reason":"","ruling":null}');
INSERT INTO "log" VALUES(4,0,'{"id":4,"at":1798574297361,"by":"ada","what":"confirmed the request of Dee (dee)","reason":"","ruling":null}');
INSERT INTO "log" VALUES(5,0,'{"id":5,"at":1798574297470,"by":"cyd","what":"granted Dee (dee) access as a student, in account vision, with supervisor ada, until 27 Jun 2027","reason":"","ruling":null}');
INSERT INTO "log" VALUES(6,0,'{"id":6,"at":1798574297712,"by":"cyd","what":"invited eve@uni.example as an employee, until 29 Dec 2027","reason":"","ruling":null}');
INSERT INTO "log" VALUES(7,0,'{"id":7,"at":1798574297796,"by":"cyd","what":"suspended Dee (dee)","reason":"on leave","ruling":null}');
INSERT INTO "log" VALUES(8,1,'{"id":8,"at":1798574297872,"by":"cyd","what":"announced: New disks on Friday until 2027-01-05T19:58:17","reason":"","ruling":{"announce":["New disks on Friday",1799179097864]}}');
INSERT INTO "log" VALUES(9,1,'{"id":9,"at":1798574297990,"by":"cyd","what":"ada may have 2 GPUs","reason":"a busy week","ruling":{"limit":{"subject":{"user":"ada"},"measure":"gpus","most":2,"until":null}}}');
INSERT INTO "log" VALUES(10,0,'{"id":10,"at":1798574298106,"by":"cyd","what":"drained the node","reason":"repairs","ruling":null}');
CREATE TABLE notices (
    id INTEGER PRIMARY KEY,
    at INTEGER NOT NULL,
    key TEXT,
    record TEXT NOT NULL
) STRICT;
INSERT INTO "notices" VALUES(1,1798574293842,'job 1 0 END','{"at":1798574293842,"topic":"jobs","to":[{"uid":20000,"name":"ada"}],"to_administrators":false,"addresses":["ada@lab.example"],"subject":"Array 1 (wrap) ended: 2 COMPLETED","body":"Folder: /tmp/conformance.MT0S6Q/folder\nOutput: rota logs 1"}');
INSERT INTO "notices" VALUES(2,1798574295812,'stray 20000 device-195:1 Some("bob''s booking 1") None','{"at":1798574295812,"topic":"strays","to":[{"uid":20000,"name":"ada"},{"uid":20001,"name":"bob"}],"to_administrators":true,"addresses":[],"subject":"ada is on GPU 1 of node1 without a booking","body":"ada''s train (process 2178, 2G) is on GPU 1 of node1, in the way of bob''s booking 1.\nIts owner should stop it."}');
INSERT INTO "notices" VALUES(3,1798574296012,NULL,'{"at":1798574296012,"topic":"personal","to":[{"uid":20000,"name":"ada"}],"to_administrators":false,"addresses":[],"subject":"ada added 1 SSH key for ada","body":"SHA256:u9XNDfrety8zjDLtnbSyAMPT1+E31Z6qrSaKnXepejU\nIf that was not you, remove it with `rota keys`, and tell cyd@lab.example."}');
INSERT INTO "notices" VALUES(4,1798574297250,NULL,'{"at":1798574297250,"topic":"people","to":[{"uid":20000,"name":"ada"}],"to_administrators":false,"addresses":[],"subject":"Dee (dee) asks for access, and needs their supervisor","body":"They ask as a student, in account vision, with supervisor ada, until 27 Jun 2027.\nAddress: dee@uni.example\nAt the provider: dee\nTo confirm: http://127.0.0.1:8740/people, or `rota people confirm dee`"}');
INSERT INTO "notices" VALUES(5,1798574297250,NULL,'{"at":1798574297250,"topic":"personal","to":[],"to_administrators":false,"addresses":["dee@uni.example"],"subject":"Your request for access to lab waits for your supervisor, ada (ada@lab.example)","body":"You are told when it has been decided."}');
INSERT INTO "notices" VALUES(6,1798574297361,NULL,'{"at":1798574297361,"topic":"people","to":[{"uid":20001,"name":"bob"}],"to_administrators":true,"addresses":[],"subject":"Dee (dee) asks for access, and needs approval","body":"They ask as a student, in account vision, with supervisor ada, until 27 Jun 2027.\nAddress: dee@uni.example\nAt the provider: dee\nTo approve: http://127.0.0.1:8740/people, or `rota people approve dee`"}');
INSERT INTO "notices" VALUES(7,1798574297361,NULL,'{"at":1798574297361,"topic":"personal","to":[],"to_administrators":false,"addresses":["dee@uni.example"],"subject":"Your request for access to lab waits for approval","body":"You are told when it has been decided."}');
INSERT INTO "notices" VALUES(8,1798574297469,NULL,'{"at":1798574297469,"topic":"people","to":[{"uid":20001,"name":"bob"},{"uid":20000,"name":"ada"}],"to_administrators":true,"addresses":[],"subject":"cyd approved the request of Dee (dee)","body":"They have access as a student, in account vision, with supervisor ada, until 27 Jun 2027."}');
INSERT INTO "notices" VALUES(9,1798574297592,NULL,'{"at":1798574297592,"topic":"personal","to":[{"uid":30000,"name":"dee"}],"to_administrators":false,"addresses":["dee@uni.example"],"subject":"Welcome to lab","body":"You have access to lab as a student, in account vision, with supervisor ada, until 27 Jun 2027.\nYour user name is dee.\n\nAdd this to ~/.ssh/config on your own computer, and log in with `ssh lab`:\n\nHost lab\n    HostName gpu.lab.example\n    User dee\n\nYour public SSH keys are kept at http://127.0.0.1:8740/account\n\nHow to get started: http://127.0.0.1:8740/guide\n\nFor help, ask cyd@lab.example."}');
INSERT INTO "notices" VALUES(10,1798574297711,NULL,'{"at":1798574297711,"topic":"personal","to":[],"to_administrators":false,"addresses":["eve@uni.example"],"subject":"cyd invites you to lab","body":"You are invited as an employee, until 29 Dec 2027.\nChoose your user name here, by 28 Jan 2027 19:58:\n\nhttp://127.0.0.1:8740/join?ticket=e563e4451e4c209d3dad481f30f626d296c23d96c026b85337992c0466f41162\n\nIf you did not expect this, ignore it."}');
INSERT INTO "notices" VALUES(11,1798574297795,NULL,'{"at":1798574297795,"topic":"personal","to":[{"uid":30000,"name":"dee"}],"to_administrators":false,"addresses":["dee@uni.example"],"subject":"Your access to lab was suspended by cyd: on leave","body":"Your files are kept; ask cyd@lab.example."}');
INSERT INTO "notices" VALUES(12,1798574297795,NULL,'{"at":1798574297795,"topic":"people","to":[{"uid":20001,"name":"bob"},{"uid":20000,"name":"ada"}],"to_administrators":true,"addresses":[],"subject":"cyd suspended Dee (dee)","body":"`rota admin log` has the reason."}');
INSERT INTO "notices" VALUES(13,1798574297871,NULL,'{"at":1798574297871,"topic":"announcements","to":[{"uid":20000,"name":"ada"},{"uid":20001,"name":"bob"}],"to_administrators":true,"addresses":[],"subject":"New disks on Friday","body":"New disks on Friday\n\nAnnounced by cyd."}');
CREATE TABLE outbox (
    id INTEGER PRIMARY KEY,
    notice INTEGER NOT NULL,
    way TEXT NOT NULL,
    target TEXT NOT NULL,
    lane TEXT NOT NULL,
    due INTEGER,
    tries INTEGER NOT NULL DEFAULT 0,
    sent INTEGER,
    counts INTEGER NOT NULL DEFAULT 0,
    error TEXT
) STRICT;
INSERT INTO "outbox" VALUES(1,1,'mail','ada@lab.example','jobs of 20000',NULL,1,1798574293979,1,NULL);
INSERT INTO "outbox" VALUES(2,2,'mail','ada@lab.example','mail ada@lab.example',NULL,1,1798574295982,1,NULL);
INSERT INTO "outbox" VALUES(3,2,'mail','bob@lab.example','mail bob@lab.example',NULL,1,1798574296150,1,NULL);
INSERT INTO "outbox" VALUES(4,2,'mail','cyd@lab.example','mail cyd@lab.example',NULL,1,1798574296309,1,NULL);
INSERT INTO "outbox" VALUES(5,3,'mail','ada@lab.example','Personal mail ada@lab.example',NULL,1,1798574296473,1,NULL);
INSERT INTO "outbox" VALUES(6,4,'mail','ada@lab.example','mail ada@lab.example',NULL,1,1798574297423,1,NULL);
INSERT INTO "outbox" VALUES(7,5,'mail','dee@uni.example','Personal mail dee@uni.example',NULL,1,1798574297584,1,NULL);
INSERT INTO "outbox" VALUES(8,6,'mail','bob@lab.example','mail bob@lab.example',NULL,1,1798574297753,1,NULL);
INSERT INTO "outbox" VALUES(9,6,'mail','cyd@lab.example','mail cyd@lab.example',NULL,1,1798574297888,1,NULL);
INSERT INTO "outbox" VALUES(10,7,'mail','dee@uni.example','Personal mail dee@uni.example',NULL,1,1798574298065,1,NULL);
INSERT INTO "outbox" VALUES(11,8,'mail','ada@lab.example','mail ada@lab.example',NULL,1,1798574298189,1,NULL);
INSERT INTO "outbox" VALUES(12,8,'mail','bob@lab.example','mail bob@lab.example',NULL,1,1798574298298,1,NULL);
INSERT INTO "outbox" VALUES(13,8,'mail','cyd@lab.example','mail cyd@lab.example',NULL,1,1798574298471,1,NULL);
INSERT INTO "outbox" VALUES(14,9,'mail','dee@uni.example','Personal mail dee@uni.example',NULL,1,1798574298611,1,NULL);
INSERT INTO "outbox" VALUES(15,10,'mail','eve@uni.example','Personal mail eve@uni.example',NULL,1,1798574298726,1,NULL);
INSERT INTO "outbox" VALUES(16,11,'mail','dee@uni.example','Personal mail dee@uni.example',NULL,1,1798574298859,1,NULL);
INSERT INTO "outbox" VALUES(17,12,'mail','ada@lab.example','mail ada@lab.example',NULL,1,1798574298959,1,NULL);
INSERT INTO "outbox" VALUES(18,12,'mail','bob@lab.example','mail bob@lab.example',NULL,1,1798574299059,1,NULL);
INSERT INTO "outbox" VALUES(19,12,'mail','cyd@lab.example','mail cyd@lab.example',NULL,1,1798574299187,1,NULL);
INSERT INTO "outbox" VALUES(20,13,'mail','ada@lab.example','Announcements mail ada@lab.example',NULL,1,1798574299279,1,NULL);
INSERT INTO "outbox" VALUES(21,13,'mail','bob@lab.example','Announcements mail bob@lab.example',NULL,1,1798574299415,1,NULL);
INSERT INTO "outbox" VALUES(22,13,'mail','cyd@lab.example','Announcements mail cyd@lab.example',NULL,1,1798574299564,1,NULL);
CREATE TABLE passes (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    digest BLOB NOT NULL UNIQUE,
    uid INTEGER NOT NULL,
    expires INTEGER NOT NULL,
    record TEXT NOT NULL
) STRICT;
INSERT INTO "passes" VALUES(1,X'93F62DD633499F4A44E658BC2972D16B0A7CBFB2E1C2E93FFBD1011CF444B5D4',20000,1798574896103,'{"pass":{"id":0,"kind":"link","label":"","made":1798574296103,"expires":1798574896103},"owner":{"uid":20000,"name":"ada","gid":20000,"group":"ada"},"key":null,"identity":null}');
INSERT INTO "passes" VALUES(3,X'AF4298CC0D4C6E328BCEA48307B8F3F07FA8B200573A8E7C1BD38C42EE147D73',20000,1801166296171,'{"pass":{"id":0,"kind":"session","label":"signed in by a link","made":1798574296171,"expires":1801166296171},"owner":{"uid":20000,"name":"ada","gid":20000,"group":"ada"},"key":[178,241,26,79,118,83,121,220,106,104,241,225,254,50,140,141,121,123,30,230,141,107,241,164,30,79,100,179,215,51,48,33],"identity":null}');
INSERT INTO "passes" VALUES(4,X'9E68E2C7D2F14A7E57883ECB36B180D714DCED24135E3DE8F5E9FF71BCC6AA57',30000,9223372036854775807,'{"pass":{"id":0,"kind":"identity","label":"dee at https://localhost:9443","made":1798574297593,"expires":9223372036854775807},"owner":{"uid":30000,"name":"dee","gid":30000,"group":"dee"},"key":null,"identity":{"issuer":"https://localhost:9443","subject":"dee"}}');
CREATE TABLE people (
    id INTEGER PRIMARY KEY,
    record TEXT NOT NULL
) STRICT;
INSERT INTO "people" VALUES(1,'{"id":1,"user":"dee","uid":30000,"is_made":true,"subordinates":700000000,"name":"Dee","email":"dee@uni.example","is_email_theirs":true,"is_email_unproven":false,"affiliation":"student","accounts":["vision"],"sponsor":"ada","machines":[],"partitions":[],"until":1814140800000,"purpose":"","stage":"granted","since":1798574297469,"suspension":{"by":"cyd","at":1798574297795,"why":"on leave"},"wants_more_time":false,"is_administrator":false,"manages":[],"identity":null,"keys":[],"awaits_welcome":false,"warned":null,"held":[]}');
INSERT INTO "people" VALUES(2,'{"id":2,"user":"","uid":null,"is_made":false,"subordinates":null,"name":"","email":"eve@uni.example","is_email_theirs":true,"is_email_unproven":false,"affiliation":"employee","accounts":[],"sponsor":null,"machines":[],"partitions":[],"until":1830124800000,"purpose":"","stage":{"invited":{"by":"cyd","digest":[92,241,174,77,21,65,121,170,82,56,34,207,250,102,51,179,2,59,147,56,98,239,66,189,225,226,144,109,174,16,172,216],"until":1801166297711,"is_approved":true}},"since":1798574297711,"suspension":null,"wants_more_time":false,"is_administrator":false,"manages":[],"identity":null,"keys":[],"awaits_welcome":false,"warned":null,"held":null}');
CREATE TABLE processes (
    submission INTEGER PRIMARY KEY,
    process TEXT NOT NULL
) STRICT;
INSERT INTO "processes" VALUES(4,'{"environment":{"BASH_FUNC___add_sys_prefix_to_path%%":"() { :; }","BASH_FUNC___conda_activate%%":"() { :; }","BASH_FUNC___conda_exe%%":"() { :; }","BASH_FUNC___conda_hashr%%":"() { :; }","BASH_FUNC___conda_reactivate%%":"() { :; }","BASH_FUNC_conda%%":"() { rota_hook=$(''/usr/local/bin/rota'' shell-hook conda) && eval \"$rota_hook\" && conda \"$@\"; }","BASH_FUNC_module%%":"() { rota_hook=$(''/usr/local/bin/rota'' shell-hook module) && eval \"$rota_hook\" && module \"$@\"; }","PATH":"/usr/local/bin:/usr/bin:/bin","ROTA_SOCKET":"/tmp/conformance.MT0S6Q/folder/own.sock","WORD":"kept"},"umask":18,"limits":{"AS":18446744073709551615,"CORE":0,"CPU":18446744073709551615,"DATA":18446744073709551615,"FSIZE":18446744073709551615,"MEMLOCK":8388608,"NOFILE":20000,"NPROC":96345,"STACK":8388608}}');
CREATE TABLE profiles (
    job INTEGER NOT NULL,
    attempt INTEGER NOT NULL,
    saved INTEGER NOT NULL,
    has_points INTEGER NOT NULL,
    record TEXT NOT NULL,
    PRIMARY KEY (job, attempt)
) STRICT;
INSERT INTO "profiles" VALUES(2,0,1798574292849,1,'{"step":1000,"points":[{"cpus":0.002525742,"memory_mib":0.0,"gpu_percent":0.0,"gpu_memory_mib":0.0,"watts":null}],"overall":{"cpus":0.002525742,"memory_mib":0.0,"gpu_percent":0.0,"gpu_memory_mib":0.0,"watts":null},"sampled":847,"joules":null,"last_sampled":847}');
INSERT INTO "profiles" VALUES(1,0,1798574293873,1,'{"step":1000,"points":[{"cpus":0.0027713028,"memory_mib":0.0,"gpu_percent":0.0,"gpu_memory_mib":0.0,"watts":null}],"overall":{"cpus":0.0027713028,"memory_mib":0.0,"gpu_percent":0.0,"gpu_memory_mib":0.0,"watts":null},"sampled":839,"joules":null,"last_sampled":839}');
INSERT INTO "profiles" VALUES(3,1,1798574298199,1,'{"step":1000,"points":[{"cpus":0.023204034,"memory_mib":0.0,"gpu_percent":0.0,"gpu_memory_mib":0.0,"watts":null},{"cpus":0.009230107,"memory_mib":0.0,"gpu_percent":0.0,"gpu_memory_mib":0.0,"watts":null},{"cpus":0.00792052,"memory_mib":0.0,"gpu_percent":0.0,"gpu_memory_mib":0.0,"watts":null},{"cpus":0.009119981,"memory_mib":0.0,"gpu_percent":0.0,"gpu_memory_mib":0.0,"watts":null}],"overall":{"cpus":0.012499441,"memory_mib":0.0,"gpu_percent":0.0,"gpu_memory_mib":0.0,"watts":null},"sampled":3944,"joules":null,"last_sampled":934}');
CREATE TABLE programs (
    submission INTEGER PRIMARY KEY,
    program TEXT NOT NULL
) STRICT;
INSERT INTO "programs" VALUES(1,'{"script":"#!/bin/sh\nsleep 1\n","arguments":[],"export":{"only":null,"set":{}}}');
INSERT INTO "programs" VALUES(3,'{"script":"#!/bin/sh\n#SBATCH -J fit -A vision --gres=gpu:a100:1 --mem=300M -t 5 --signal=B:USR1@10 --comment=première\n#ROTA --resume\nsrun true; ./park \"$1\"; exit 3\n","arguments":["a"],"export":{"only":null,"set":{}}}');
INSERT INTO "programs" VALUES(4,'{"script":"#!/bin/sh\necho $WORD\n","arguments":[],"export":{"only":null,"set":{"WORD":"kept"}}}');
CREATE TABLE recipients (
    uid INTEGER NOT NULL,
    notice INTEGER NOT NULL,
    PRIMARY KEY (uid, notice)
) STRICT, WITHOUT ROWID;
INSERT INTO "recipients" VALUES(0,2);
INSERT INTO "recipients" VALUES(0,6);
INSERT INTO "recipients" VALUES(0,8);
INSERT INTO "recipients" VALUES(0,12);
INSERT INTO "recipients" VALUES(0,13);
INSERT INTO "recipients" VALUES(20000,1);
INSERT INTO "recipients" VALUES(20000,2);
INSERT INTO "recipients" VALUES(20000,3);
INSERT INTO "recipients" VALUES(20000,4);
INSERT INTO "recipients" VALUES(20000,8);
INSERT INTO "recipients" VALUES(20000,12);
INSERT INTO "recipients" VALUES(20000,13);
INSERT INTO "recipients" VALUES(20001,2);
INSERT INTO "recipients" VALUES(20001,6);
INSERT INTO "recipients" VALUES(20001,8);
INSERT INTO "recipients" VALUES(20001,12);
INSERT INTO "recipients" VALUES(20001,13);
INSERT INTO "recipients" VALUES(20002,2);
INSERT INTO "recipients" VALUES(20002,6);
INSERT INTO "recipients" VALUES(20002,8);
INSERT INTO "recipients" VALUES(20002,12);
INSERT INTO "recipients" VALUES(20002,13);
INSERT INTO "recipients" VALUES(30000,9);
INSERT INTO "recipients" VALUES(30000,11);
CREATE TABLE settings (
    name TEXT PRIMARY KEY,
    value TEXT NOT NULL
) STRICT;
INSERT INTO "settings" VALUES('instance','"ocvvvhws"');
INSERT INTO "settings" VALUES('installed','["d520d368-d850-49de-8187-fc1bbd76d240",540632]');
INSERT INTO "settings" VALUES('tallies thinned until','1795478400000');
INSERT INTO "settings" VALUES('drain','{"reason":"repairs","by":{"uid":20002,"name":"cyd","gid":20002,"group":"cyd"},"at":1798574298106}');
INSERT INTO "settings" VALUES('ledger','{"at":1798574299183,"records":{"default":{"bob":{"used":[0.0010366644496435273,0.0,0.0,0.0,0.0,6.180528389271693e-6,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0],"ran":1.0300925925925926e-6,"runs":1.0,"waiting_since":null}},"vision":{"ada":{"used":[0.0011852735198052378,0.0,0.0,0.0,0.0,0.0,0.0,0.0005666625355612824,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0],"ran":0.01413226814814815,"runs":2.9520000000000004,"waiting_since":null}}},"cycle":["month",1796083200000],"spent":[{"user":"ada","account":"vision","partition":"gpu","qos":"normal","gpu_hours":0.0017519444444444444},{"user":"bob","account":"default","partition":"gpu","qos":"normal","gpu_hours":0.0}]}');
CREATE TABLE steps (
    job INTEGER NOT NULL,
    attempt INTEGER NOT NULL,
    step TEXT NOT NULL,
    record TEXT NOT NULL,
    PRIMARY KEY (job, attempt, step)
) STRICT, WITHOUT ROWID;
INSERT INTO "steps" VALUES(1,0,'batch','{"id":"batch","name":"batch","tasks":1,"cpus":1,"gpus":[0],"time_limit":null,"started_at":1798574292829,"usage":{"user_cpu":0,"system_cpu":2,"peak_bytes":12566528,"oom_kills":0},"end":{"at":1798574293842,"outcome":"completed","exit":{"code":0}}}');
INSERT INTO "steps" VALUES(2,0,'batch','{"id":"batch","name":"batch","tasks":1,"cpus":1,"gpus":[0],"time_limit":null,"started_at":1798574291808,"usage":{"user_cpu":2,"system_cpu":0,"peak_bytes":12550144,"oom_kills":0},"end":{"at":1798574292820,"outcome":"completed","exit":{"code":0}}}');
INSERT INTO "steps" VALUES(3,0,'0','{"id":{"number":0},"name":"true","tasks":1,"cpus":1,"gpus":[0],"time_limit":null,"started_at":1798574293958,"usage":{"user_cpu":1,"system_cpu":0,"peak_bytes":12369920,"oom_kills":0},"end":{"at":1798574293968,"outcome":"completed","exit":{"code":0}}}');
INSERT INTO "steps" VALUES(3,0,'batch','{"id":"batch","name":"batch","tasks":1,"cpus":1,"gpus":[0],"time_limit":null,"started_at":1798574293924,"usage":{"user_cpu":0,"system_cpu":12,"peak_bytes":26087424,"oom_kills":0},"end":{"at":1798574294052,"outcome":{"cancelled":{"by":null}},"exit":{"signal":15}}}');
INSERT INTO "steps" VALUES(3,1,'0','{"id":{"number":0},"name":"true","tasks":1,"cpus":1,"gpus":[0],"time_limit":null,"started_at":1798574294080,"usage":{"user_cpu":0,"system_cpu":2,"peak_bytes":12550144,"oom_kills":0},"end":{"at":1798574294096,"outcome":"completed","exit":{"code":0}}}');
INSERT INTO "steps" VALUES(3,1,'batch','{"id":"batch","name":"batch","tasks":1,"cpus":1,"gpus":[0],"time_limit":null,"started_at":1798574294057,"usage":{"user_cpu":10,"system_cpu":36,"peak_bytes":25964544,"oom_kills":0},"end":{"at":1798574298177,"outcome":"failed","exit":{"code":3}}}');
INSERT INTO "steps" VALUES(5,0,'0','{"id":{"number":0},"name":"python3","tasks":1,"cpus":1,"gpus":[],"time_limit":null,"started_at":1798574295327,"usage":{"user_cpu":17,"system_cpu":12,"peak_bytes":26136576,"oom_kills":1},"end":{"at":1798574295389,"outcome":"out_of_memory","exit":{"signal":9}}}');
CREATE TABLE strays (
    key TEXT PRIMARY KEY,
    uid INTEGER NOT NULL,
    last_seen INTEGER NOT NULL,
    record TEXT NOT NULL
) STRICT;
INSERT INTO "strays" VALUES('d520d368-d850-49de-8187-fc1bbd76d240 2178 545460 device-195:1',20000,1798574295812,'{"process":{"pid":2178,"owner":{"uid":20000,"name":"ada"},"program":"train","command":"./train 600","container":null,"gpu_memory":2048,"right":"stray","only_watched":false,"evict_at":null},"node":"node1","gpu":1,"displaced":"bob''s booking 1","first_seen":1798574295812,"last_seen":1798574295812,"evicted":false}');
CREATE TABLE tallies (
    by_job INTEGER NOT NULL,
    starts INTEGER NOT NULL,
    ends INTEGER NOT NULL,
    key TEXT NOT NULL,
    allocated INTEGER NOT NULL,
    used INTEGER,
    cpu INTEGER NOT NULL,
    jobs INTEGER NOT NULL,
    waited INTEGER NOT NULL,
    longest_wait INTEGER NOT NULL,
    PRIMARY KEY (by_job, starts, ends, key)
) STRICT, WITHOUT ROWID;
INSERT INTO "tallies" VALUES(0,1798573500000,1798574400000,'{"user":"ada","account":"vision","partition":"","gpu":[1,"a100"],"job":null}',0,0,0,0,0,0);
INSERT INTO "tallies" VALUES(0,1798573500000,1798574400000,'{"user":"ada","account":"vision","partition":"gpu","gpu":[0,"a100"],"job":null}',6303,0,6303,3,1019,1019);
INSERT INTO "tallies" VALUES(0,1798573500000,1798574400000,'{"user":"bob","account":"default","partition":"gpu","gpu":null,"job":null}',0,NULL,89,1,0,0);
INSERT INTO "tallies" VALUES(1,1798573500000,1798574400000,'{"user":"ada","account":"vision","partition":"gpu","gpu":[0,"a100"],"job":1}',0,0,0,0,0,0);
INSERT INTO "tallies" VALUES(1,1798573500000,1798574400000,'{"user":"ada","account":"vision","partition":"gpu","gpu":[0,"a100"],"job":2}',0,0,0,0,0,0);
INSERT INTO "tallies" VALUES(1,1798573500000,1798574400000,'{"user":"ada","account":"vision","partition":"gpu","gpu":[0,"a100"],"job":3}',0,0,0,0,0,0);
CREATE INDEX jobs_to_search ON jobs (id, uid, completed, name, ended) WHERE ended IS NOT NULL;
CREATE INDEX jobs_by_submission ON jobs (submission, task);
CREATE INDEX jobs_by_end ON jobs (ended, uid, submitted);
CREATE INDEX bookings_by_end ON bookings (ends);
CREATE INDEX strays_by_time ON strays (last_seen);
CREATE INDEX notices_by_key ON notices (key, at);
CREATE INDEX outbox_by_due ON outbox (way, due) WHERE due IS NOT NULL;
CREATE INDEX outbox_by_lane ON outbox (lane, sent) WHERE counts;
CREATE INDEX profiles_with_points ON profiles (saved) WHERE has_points;
CREATE INDEX passes_by_user ON passes (uid);
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('passes',4);
COMMIT;
PRAGMA user_version = 6;
