use super::conda_lists::own_platform;
use super::*;

/// Saves a list under this name, and returns its format with the ending and the text that its installer gets.
fn prepared(name: &str, text: &str) -> Result<(Format, String, String), Failure> {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join(name), text).unwrap();
    let list = PackageList::open(&folder.path().join(name))?;
    let mut given = Default::default();
    list.install_with(|path| {
        given = (path.extension().unwrap().to_str().unwrap().into(), fs::read_to_string(path).unwrap());
        Ok(())
    })?;
    assert_eq!(folders::entries(folder.path()).len(), 1, "a copy was left");
    Ok((list.format, given.0, given.1))
}

fn refusal(text: &str) -> String {
    let failure = prepared("requirements.txt", text).unwrap_err();
    format!("{} | {}", failure.message, failure.hint.unwrap())
}

fn hint_after_failing(text: &str) -> Option<String> {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, text).unwrap();
    let list = PackageList::open(file.path()).unwrap();
    list.install_with(|_| Err(tools::failed("install", b""))).unwrap_err().hint
}

#[test]
fn the_contents_decide_and_not_the_name() {
    let environment = "name: base\ndependencies:\n  - python=3.11\nprefix: /opt/conda\n";
    let explicit = format!("@EXPLICIT\nhttps://example.org/forge/{}/zlib-1.3-0.conda#0f\n", own_platform());
    let requirements = "# platform: linux-64\n--index-url=https://example.org\nsix==1.16.0 --hash=sha256:0f\n\
                        numpy >= 1.2 ; python_version=='3.11'\nown @ git+https://example.org/own@v1#egg=own\n\
                        -e .\nlocal @ file:///\nmac @ file:///Users/x ; sys_platform == 'darwin'\n";
    for (name, text, format, ending) in [
        ("requirements.txt", environment, Format::CondaEnvironment, "yml"),
        ("environment.yaml", environment, Format::CondaEnvironment, "yaml"),
        ("environment.yml", &explicit, Format::CondaExplicit, "txt"),
        ("requirements.yml", requirements, Format::Requirements, "yml"),
    ] {
        assert_eq!(prepared(name, text).unwrap(), (format, ending.into(), text.into()), "{name}");
    }
}

#[test]
fn what_conda_lists_becomes_an_environment_file() {
    let export = format!(
        "# platform: {}\r\npython=3.11.9=h1_0_cpython\r\nown=0.1=dev_0\r\nsix=1.16.0=pypi_0\r\n",
        own_platform()
    );
    let table = "# packages in environment at /opt/conda:\n#\n# Name  Version  Build  Channel\n\
                 python  3.11.9  h1_0_cpython  conda-forge\nsix  1.16.0  pypi_0  pypi\n";
    let by_mamba = "List of packages in environment: \"/opt/conda\"\n\n  Name  Version  Build  Channel\n\
                    ─────\n  python  3.11.9  h1_0_cpython  conda-forge\n  six  1.16.0  pypi_0  pypi\n";
    let expected = "channels: [\"conda-forge\"]\ndependencies:\n  - \"python=3.11.9=h1_0_cpython\"\n  \
                    - pip\n  - pip:\n      - \"six==1.16.0\"\n";
    for text in [&export, table, by_mamba] {
        assert_eq!(
            prepared("a.txt", text).unwrap(),
            (Format::CondaEnvironment, "yml".into(), expected.into())
        );
    }
    let by_hand = prepared("a.txt", "python=3.12\nnumpy>=2\n").unwrap();
    assert_eq!(by_hand.2, "dependencies:\n  - \"python=3.12\"\n  - \"numpy>=2\"\n");
}

#[test]
fn what_pip_lists_becomes_requirements() {
    let table = "Package Version Editable project location\n------- ------- ---\n\
                 own 0.1 /home/ada/own\nsix 1.16.0\n";
    assert_eq!(prepared("a.txt", table).unwrap().2, "six==1.16.0\n");
    assert_eq!(prepared("a.txt", "pkg_resources==0.0.0\nsix==1.16.0\n").unwrap().2, "\nsix==1.16.0\n");
}

#[test]
fn a_list_that_can_only_fail_is_refused_with_the_cause() {
    for (text, expected) in [
        (
            "a==1\nsix @ file:///nonexistent/six_16/work\nb @ file:///C:/b/work",
            ":2: this path does not exist here",
        ),
        ("six @ file:///nonexistent/a\nb @ file:///C:/b/work", "the same is true of 1 other line"),
        ("-e /nonexistent/own", "pip list --format=freeze"),
        ("dependencies:\n  - pip:\n    - six @ file:///nonexistent/work", ":3: this path"),
        ("# platform: win-64\nsix=1.16.0=pyhd3eb1b0_1", "is for the platform win-64"),
        ("@EXPLICIT\nhttps://example.org/forge/osx-arm64/zlib-1.3-0.conda", "for the platform osx-arm64"),
        ("six=1.16.0", "a single = is conda's syntax"),
    ] {
        assert!(refusal(text).contains(expected), "{}", refusal(text));
    }
}

#[test]
fn a_failure_of_the_installer_gets_its_likely_cause() {
    for (text, expected) in [
        ("dependencies:\n  - ucrt=10.0=h57928b3_0", "exported on Windows"),
        ("dependencies:\n  - zlib=1.3=h0_0", "exact package builds"),
        ("pytorch=2.1.0=py3.11_cuda12.1_0", "do not say which channels"),
        ("python>=3.11\nsix", "contains python, which is a conda package"),
        ("torch==2.5.1+cu121", "such as torch==2.5.1+cu121; add a line with --extra-index-url"),
    ] {
        assert!(hint_after_failing(text).unwrap().contains(expected), "{text}");
    }
    assert_eq!(hint_after_failing("--extra-index-url https://example.org\ntorch==2.5.1+cu121"), None);
    assert_eq!(hint_after_failing("dependencies:\n  - python=3.11"), None);
}
