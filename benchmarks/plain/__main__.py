"""python -m benchmarks.plain JOBS.json OUTCOMES.json"""

from benchmarks.baseline import serve
from benchmarks.plain.loop import train

if __name__ == "__main__":
    serve(train)
