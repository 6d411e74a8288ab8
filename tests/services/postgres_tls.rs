//! PostgreSQL URLs as providers hand them out, against a real server with TLS.

use crate::{authority::Authority, export, support::*};

/// The user `plain` gets in only without TLS, `secure` only with it, `holder` only with a client certificate, and
/// `scram` only with TLS and a password. The server's certificate has `hosts` as its names.
fn server(authority: &Authority, hosts: &[&str]) -> Postgres {
    let mut postgres = Postgres::start();
    postgres.run(
        "CREATE USER plain SUPERUSER; CREATE USER secure SUPERUSER; CREATE USER holder SUPERUSER;
         CREATE USER scram SUPERUSER PASSWORD 'hunter2'; ALTER SYSTEM SET ssl_ca_file = '../authority.pem'",
    );
    postgres.crash();
    let issued = authority.issue("instance", hosts);
    for (from, to) in [
        (issued.certificate, "cert.pem"),
        (issued.key, "key.pem"),
        (authority.file(), "authority.pem"),
    ] {
        // Writing over the key, where a copy would replace its permissions, keeps it as PostgreSQL demands.
        std::fs::write(
            postgres.folder.path().join(to),
            std::fs::read(from).unwrap(),
        )
        .unwrap();
    }
    let rules = "host all test all trust\nhostnossl all plain all trust\nhostssl all secure all trust\n\
                 hostssl all holder all cert\nhostssl all scram all scram-sha-256\n";
    std::fs::write(postgres.folder.path().join("data/pg_hba.conf"), rules).unwrap();
    postgres.start_again();
    postgres
}

/// Each case has a login, a query, and `Ok` or a part of the error. All are tried, so that a failure lists them all.
fn assert_outcomes(port: u16, cases: &[(&str, &str, Result<(), &str>)]) {
    let mut surprises = Vec::new();
    for (login, query, expected) in cases {
        let outcome = export(&format!(
            "postgres://{login}@localhost:{port}/postgres?{query}"
        ));
        let is_right = match (&outcome, expected) {
            (Ok(_), Ok(())) => true,
            (Err(error), Err(part)) => error.contains(part) && !error.contains("hunter2"),
            _ => false,
        };
        if !is_right {
            surprises.push(format!(
                "{login} with {query}: expected {expected:?}, got {outcome:?}"
            ));
        }
    }
    assert!(surprises.is_empty(), "{}", surprises.join("\n"));
}

#[test]
fn verify_ca_checks_the_chain_of_a_certificate_that_has_no_name() {
    let (authority, stranger) = (Authority::new("provider"), Authority::new("stranger"));
    let postgres = server(&authority, &[]);
    let trusting = |mode: &str, authority: &Authority| {
        format!("sslmode={mode}&sslrootcert={}", authority.file())
    };
    assert_outcomes(
        postgres.port,
        &[
            ("secure", &trusting("verify-ca", &authority), Ok(())),
            (
                "secure",
                &trusting("verify-ca", &stranger),
                Err("UnknownIssuer"),
            ),
            ("secure", "sslmode=verify-ca", Err("sslrootcert=FILE")),
            (
                "secure",
                &trusting("verify-full", &authority),
                Err("use sslmode=verify-ca"),
            ),
            (
                "secure",
                &trusting("require", &authority),
                Err("use sslmode=verify-ca"),
            ),
            ("secure", "sslmode=no-verify", Ok(())),
        ],
    );

    // Anyone can get a certificate from an authority of the system, so there the chain alone proves nothing.
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(
        folder.path().join("grandstand.toml"),
        "[[board]]\nid = 'g1/m03'",
    )
    .unwrap();
    let url = format!(
        "postgres://secure@localhost:{}/postgres?sslmode=verify-ca",
        postgres.port
    );
    let mut command = grandstand(&["export", "backup.jsonl", "--postgres", &url]);
    let error = said(
        command
            .env("SSL_CERT_FILE", authority.file())
            .current_dir(&folder)
            .output()
            .unwrap(),
    )
    .unwrap_err();
    assert!(error.contains("not valid for name"), "{error}");
}

#[test]
fn each_sslmode_uses_tls_when_it_should() {
    let authority = Authority::new("provider");
    let mut postgres = server(&authority, &["localhost"]);
    let mode = |mode: &str| format!("sslmode={mode}&sslrootcert={}", authority.file());
    assert_outcomes(
        postgres.port,
        &[
            ("plain", &mode("disable"), Ok(())),
            ("secure", &mode("disable"), Err("no encryption")),
            ("plain", &mode("allow"), Ok(())),
            ("secure", &mode("allow"), Ok(())),
            ("secure", &mode("prefer"), Ok(())),
            ("secure", &mode("require"), Ok(())),
            ("secure", &mode("verify-ca"), Ok(())),
            ("secure", &mode("verify-full"), Ok(())),
            ("secure", "sslmode=prefer", Err("UnknownIssuer")),
            ("secure", "sslmode=require", Err("UnknownIssuer")),
            ("secure", "sslrootcert=system", Err("UnknownIssuer")),
            (
                "scram:hunter2",
                &format!("{}&channel_binding=require", mode("require")),
                Ok(()),
            ),
        ],
    );

    postgres.run("ALTER SYSTEM SET ssl = off");
    postgres.crash();
    postgres.start_again();
    for name in ["allow", "prefer"] {
        assert_outcomes(postgres.port, &[("plain", &mode(name), Ok(()))]);
    }
    for name in ["require", "verify-ca", "verify-full", "no-verify"] {
        assert_outcomes(
            postgres.port,
            &[("plain", &mode(name), Err("does not support TLS"))],
        );
    }
}

#[test]
fn a_client_certificate_logs_in() {
    let authority = Authority::new("provider");
    let postgres = server(&authority, &[]);
    let (holder, other) = (
        authority.issue("holder", &[]),
        authority.issue("other", &[]),
    );
    let trusting = format!("sslmode=verify-ca&sslrootcert={}", authority.file());
    let showing =
        |certificate: &str, key: &str| format!("{trusting}&sslcert={certificate}&sslkey={key}");
    assert_outcomes(
        postgres.port,
        &[
            ("holder", &showing(&holder.certificate, &holder.key), Ok(())),
            ("holder", &trusting, Err("sslcert=FILE&sslkey=FILE")),
            (
                "holder",
                &showing(&other.certificate, &other.key),
                Err("certificate authentication failed"),
            ),
            (
                "holder",
                &showing(&holder.certificate, &other.key),
                Err("is not the key of"),
            ),
            (
                "holder",
                &showing(&holder.certificate, &holder.certificate),
                Err("cannot read a private key"),
            ),
            (
                "holder",
                &format!("sslcert={}", holder.certificate),
                Err("sslcert and sslkey go together"),
            ),
        ],
    );
}

#[test]
fn providers_parameters_are_taken_and_others_are_named_without_their_values() {
    let postgres = Postgres::start();
    assert_outcomes(
        postgres.port,
        &[
            (
                "test",
                "pgbouncer=true&connection_limit=1&pool_timeout=20&schema=public",
                Ok(()),
            ),
            (
                "test",
                "supa=base-pooler.x&workaround=supabase-pooler.vercel",
                Ok(()),
            ),
            (
                "test",
                "options=-c%20statement_timeout%3D60s&connect_timeout=15&application_name=game",
                Ok(()),
            ),
            (
                "test",
                "gssencmode=disable&target_session_attrs=primary&keepalives_count=3",
                Ok(()),
            ),
            (
                "test:hunter2",
                "sslpassword=hunter2",
                Err("\"sslpassword\" is not supported"),
            ),
            (
                "test:hunter2",
                "sslmod=hunter2",
                Err("\"sslmod\" is not supported"),
            ),
            ("test:hunter2", "sslmode=hunter2", Err("sslmode must be")),
            (
                "test:hunter2",
                "connect_timeout=hunter2",
                Err("connect_timeout is not valid"),
            ),
            ("test:hunter2", "gssencmode=require", Err("gssencmode")),
            ("test:hunter2", "schema=hunter2", Err("search_path")),
            ("test", "password=a&hunter2=b", Err("percent-encoded")),
            ("test:a@b?hunter2=c", "", Err("percent-encoded")),
        ],
    );
}
