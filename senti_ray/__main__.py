from senti_ray.cli.app import app

app(prog_name="senti-ray")
