"""`python -m benchmarks.example` makes the saved results of `checkpoints/example` again."""

import time
from pathlib import Path

import interp
import training
from interp.store.probe_results import save_result
from training.runs.folder import find_run
from training.studies.repair.outcome import Outcome

FOLDER = "checkpoints/example"  # relative, since the results record it


def main() -> None:
    adapter, documents, exam = (f"{FOLDER}/{name}" for name in ("adapter", "documents", "exam.csv"))
    start = time.process_time()
    diagnosis = interp.diagnose_documents(interp.load(adapter), documents, evidence=True)
    print(*diagnosis.attrs["summary"], f"{time.process_time() - start:.0f} CPU seconds", sep="\n", flush=True)
    save_result(diagnosis, Path(FOLDER, "diagnosis.json"))
    Path(exam).write_bytes(diagnosis.attrs["exam"].encode())
    table = training.auto_repair(adapter, documents, exam=exam, control=False)
    outcome = Outcome.of(find_run(table.attrs["run"]))
    outcome.table.attrs["model"] = adapter  # a run has the absolute path
    outcome.save(Path(FOLDER, "repair.json"))
    print(table.to_string(), *table.attrs["summary"], sep="\n")


if __name__ == "__main__":
    main()
