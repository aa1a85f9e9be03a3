pub fn run(_: &[String]) -> anyhow::Result<()> {
    anyhow::bail!("there is no benchmark yet")
}
